import { expect, it } from 'vitest';
import { brokers } from '../support/rabbitmq.js';
import { HOW_TO_GET_RABBITMQ } from '../support/rabbitmq-node.js';

it('has RabbitMQ to test against, and in CI both 3 and 4', ({ skip }) => {
  const majors = brokers.map(({ version }) => Number.parseInt(version, 10));
  if (process.env.CI === 'true') expect(majors, HOW_TO_GET_RABBITMQ).toEqual(expect.arrayContaining([3, 4]));
  if (majors.length === 0) {
    process.stderr.write(`The RabbitMQ tests are skipped. ${HOW_TO_GET_RABBITMQ}\n`);
    skip();
  }
  expect(Math.min(...majors)).toBeGreaterThanOrEqual(3);
});

import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { sharedPostgres } from '../support/postgres.js';
import { type PostgresServer, startPostgres } from '../support/postgres-server.js';
import { brokers } from '../support/rabbitmq.js';
import { check } from './checker/check.js';
import { figuresOf } from './report.js';
import { setUps } from './set-ups.js';
import { startCampaign } from './support.js';

/** The quick kinds, shared out so that each set-up meets those that matter most to it. */
const KINDS: Record<string, string[]> = {
  memory: ['clock forward', 'clock back', 'stall and cut'],
  file: ['full disk', 'restart', 'kill at a named point'],
  postgres: ['database crash', 'kill', 'stall and cut'],
  standby: ['kill', 'cut'],
  rabbitmq: ['kill', 'cut', 'outage', 'drop at a named point'],
  remote: ['broker crash', 'kill', 'stall and cut', 'cut'],
};

describe.runIf(sharedPostgres)('a short campaign', () => {
  let postgres: PostgresServer;
  beforeAll(async () => {
    postgres = await startPostgres(sharedPostgres?.bin as string);
  });
  afterAll(() => postgres.stop());

  it.for(setUps)('breaks no promise on $name', { timeout: 300_000 }, async ({ name, store }, { skip }) => {
    skip(store === 'rabbitmq' && brokers.length === 0, 'RabbitMQ is not installed');
    const kinds = KINDS[name] as string[];
    const { campaign } = await startCampaign(name, postgres);
    const events = await campaign.run(() => campaign.inflict({ faults: kinds.length, longest: 600, kinds }));
    expect(check(events)).toEqual([]);
    expect(campaign.struck).toHaveLength(kinds.length);
    expect(figuresOf(events).rows).toBeGreaterThan(0);
  });
});

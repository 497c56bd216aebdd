import { type ConnectionEvent, queue, remote } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { freshDatabase, sharedPostgres } from '../support/postgres.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { TOKEN } from '../support/remote.js';
import { startFaultyApp } from './support.js';

const jobs = queue('jobs');

const servers = [
  ...brokers.map((broker) => ({ name: broker.name, address: async () => (await freshVhost(broker)).url })),
  ...(sharedPostgres ? [{ name: 'the PostgreSQL store', address: () => freshDatabase() }] : []),
];

describe.each(servers)('on $name', ({ address }) => {
  it('a drop cuts the connection, and faults at connect prolong the outage', async () => {
    const events: string[] = [];
    const onConnectionEvent = ({ type }: ConnectionEvent) => events.push(type);
    const { app, faults } = await startFaultyApp({
      provider: await address(),
      destinations: [jobs],
      onConnectionEvent,
    });
    faults.inject('send', 'drop');
    const refused = faults.inject('connect', 'throw');
    const outage = faults.inject('connect', 'pause', { nth: 2 });
    const sending = app.send(jobs, 1);
    await outage.reached;
    expect([refused.count, app.health().status, events]).toEqual([1, 'down', ['connected', 'disconnected']]);
    outage.release();
    await sending;
    await app.send(jobs, 2);
    expect([app.health().status, events.at(-1)]).toEqual(['up', 'connected']);
  });
});

it("a served broker's points are met by its clients", async () => {
  const { app: server, faults } = await startFaultyApp({ http: { port: 0, token: TOKEN, broker: true } });
  const provider = remote({ urls: (server.http.url as string).replace('http', 'ws'), token: TOKEN });
  const client = await startApp({ provider, destinations: [jobs] });
  faults.inject('send', 'throw');
  await expect(client.send(jobs, 1)).rejects.toMatchObject({ code: 'NOT_SENT' });
  await client.send(jobs, 2);
  await messagesIn(server, jobs, 1);

  const runs: unknown[] = [];
  faults.inject('acknowledge', 'drop');
  await client.addBean(beanOn(jobs, {}, (job, { message }) => void runs.push([job, message.redelivered])));
  await drained(server, jobs);
  expect(runs).toEqual([
    [2, false],
    [2, true],
  ]);
});

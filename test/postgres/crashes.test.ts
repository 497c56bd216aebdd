import type { Message } from 'beanpost';
import { postgres } from 'beanpost/postgres';
import { describe, expect, it } from 'vitest';
import { beanOn, range } from '../container/support.js';
import { notesIn, runProgram } from '../crash/program.js';
import { drained, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { freshDatabase, ownPostgres, runSql, sharedPostgres } from '../support/postgres.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { done, poolOn, preparedIn, shop } from './support.js';

const PROGRAMS = '../../postgres/programs';
const SLOW = { timeout: 180_000 };
const OUTBOX_CALLS = ['COMMIT', 'read the outbox', 'relay', 'clear the outbox', 'acknowledge'];
const TWO_PHASE_CALLS = ['PREPARE', 'PREPARE', 'decide', 'COMMIT PREPARED', 'COMMIT PREPARED'];

const withOutbox = [
  { name: 'the built-in broker with an outbox', broker: undefined, databases: 1, calls: OUTBOX_CALLS },
  ...brokers.map((broker) => ({ name: `${broker.name} with an outbox`, broker, databases: 1, calls: OUTBOX_CALLS })),
];
const setUps = [
  ...withOutbox,
  { name: 'the built-in broker with two phases', broker: undefined, databases: 2, calls: TWO_PHASE_CALLS },
];

describe.runIf(sharedPostgres).each(setUps)('a bank on $name', ({ broker, databases, calls }) => {
  async function openBank(port?: number, store?: string) {
    const urls = await Promise.all(range(databases).map(() => freshDatabase(port)));
    const everywhere = async (sql: string) => (await Promise.all(urls.map((url) => runSql(url, sql)))).flat();
    // Nothing here is unique, so a transfer that was applied twice would show.
    await everywhere(`CREATE TABLE entries (transfer int, kind text);
      CREATE TABLE accounts AS
        SELECT name, branch, 0 AS balance FROM unnest('{payer,payee}'::text[]) name, generate_series(0, 4) branch`);
    const folder = tempFolder();
    const amqp = broker && (await freshVhost(broker)).url;
    const transfersOf = async (kind: string) =>
      (await everywhere(`SELECT transfer FROM entries WHERE kind = '${kind}'`))
        .map(({ transfer }) => transfer)
        .sort((a, b) => a - b);
    const balanceOf = async (name: string) =>
      (await everywhere(`SELECT balance FROM accounts WHERE name = '${name}'`)).reduce(
        (sum, row) => sum + row.balance,
        0,
      );
    const run = (dieAt?: number) => runProgram(`${PROGRAMS}/bank`, folder, { urls, amqp, store, dieAt });

    /** Lets a program that has sent its last transfer finish, and checks the books. */
    async function audit(program: ReturnType<typeof run>) {
      const last = (await program.outcome) as number;
      const all = range(last).map((n) => n + 1);
      await eventually(async () => expect(new Set(await transfersOf('notice')).size).toBe(last));
      await eventually(async () => expect((await Promise.all(urls.map(preparedIn))).flat()).toEqual([]));
      await eventually(async () => expect(await everywhere('SELECT id FROM beanpost.beanpost_outbox')).toEqual([]));
      program.child.send('stop');
      expect(await program.ended).toBe('0');
      for (const kind of ['payer', 'payee', 'notice']) expect(await transfersOf(kind), kind).toEqual(all);
      const total = (last * (last + 1)) / 2;
      expect([await balanceOf('payer'), await balanceOf('payee')]).toEqual([-total, total]);
    }
    return { folder, run, audit, transfersOf };
  }

  it('applies each transfer once, though it is killed at every step of the commit', SLOW, async () => {
    const { folder, run, audit } = await openBank();
    // Each run recovers from the last, and takes a new transfer one step further, until there is no step left.
    let step = 1;
    let program = run(step);
    while ((await program.outcome) === 'SIGKILL') program = run(++step);
    const steps = ['debited', ...calls.flatMap((call) => [`${call}: sent`, `${call}: answered`])];
    expect(notesIn(folder).toSorted()).toEqual(steps.toSorted());
    await audit(program);
  });

  async function restartUnderLoad(holdsBroker: boolean) {
    const server = await ownPostgres();
    const { run, audit, transfersOf } = await openBank(server.port, holdsBroker ? server.url() : undefined);
    const program = run();
    const progress = async () => {
      const goal = (await transfersOf('payee')).length + 60;
      await eventually(async () => expect((await transfersOf('payee')).length).toBeGreaterThan(goal));
    };
    for (const signal of ['SIGQUIT', 'SIGINT', 'SIGQUIT'] as const) {
      await progress();
      await server.kill(signal);
      await server.start();
    }
    await progress();
    program.child.send('enough');
    await audit(program);
  }

  it('applies each transfer once, though PostgreSQL restarts under load', SLOW, () => restartUnderLoad(false));

  if (!broker) it("does so too when that server holds the broker's store", SLOW, () => restartUnderLoad(true));
});

describe.runIf(sharedPostgres).each(withOutbox)('a relay on $name', ({ broker }) => {
  it('is killed halfway through a thousand rows, of which one is unreadable, and two others finish', async () => {
    const { url, sql, outbox } = await shop();
    const folder = tempFolder();
    const amqp = broker && (await freshVhost(broker)).url;
    expect(await runProgram(`${PROGRAMS}/relay`, folder, { url, amqp }).ended).toBe('SIGKILL');
    const ids = (await outbox()).map(({ headers }) => JSON.parse(headers).envelope.id);
    expect(ids).toHaveLength(1000);
    await sql(`UPDATE beanpost.beanpost_outbox SET headers = '{"to":' WHERE body = '700'`);

    const { logger, lines } = recordLogs('error');
    const provider = amqp ?? `file:${folder}`;
    const app = await startApp({ provider, logger, destinations: [done] });
    const relay = () => app.transaction({ resources: [postgres(poolOn(url), { pollInterval: '1h' })] }, () => {});
    await Promise.all([relay(), relay()]);
    await eventually(async () => expect(await outbox()).toMatchObject([{ error: 'Its headers cannot be read.' }]));
    expect(lines).toMatchObject([{ msg: 'an outbox row cannot be sent; it was set aside', destination: 'done' }]);

    const received: Message[] = [];
    await app.addBean(beanOn(done, { concurrency: 1 }, (_, { message }) => void received.push(message)));
    // The built-in broker drops the repeats. RabbitMQ passes them on, for the receiver's inbox to drop.
    const expected = [...range(broker ? 500 : 0), ...range(1000).filter((n) => n !== 700)];
    await eventually(() => expect(received).toHaveLength(expected.length));
    await drained(app, done);
    expect(received.map(({ id, body }) => [id, body])).toEqual(expected.map((n) => [ids[n], n]));
  });
});

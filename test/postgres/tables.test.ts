import { inspect } from 'node:util';
import { postgres, postgresTables } from 'beanpost/postgres';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Coordinator } from '../../src/transaction/coordinator.js';
import { participantOf } from '../../src/transaction/resource.js';
import { beanOn, inMemory, range, rejectionOf } from '../container/support.js';
import { FakeClock } from '../provider/built-in/fake-clock.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { sharedPostgres } from '../support/postgres.js';
import { eventually } from '../support/wait.js';
import { done, jobs, poolOn, shop } from './support.js';

const TABLES = `SELECT schemaname || '.' || tablename AS name FROM pg_tables WHERE tablename LIKE 'beanpost%' ORDER BY 1`;

describe.runIf(sharedPostgres)("beanpost's tables", () => {
  it('are created once, in the chosen schema, by apps that start together', async () => {
    const { url, sql } = await shop();
    await Promise.all(range(5).map(() => startApp({ resources: [postgres(poolOn(url), { schema: 'user' })] })));
    expect((await sql(TABLES)).map(({ name }) => name)).toEqual([
      'user.beanpost_inbox',
      'user.beanpost_meta',
      'user.beanpost_outbox',
    ]);
    expect(await sql('SELECT version FROM "user".beanpost_meta')).toEqual([{ version: 1 }]);
  });

  it('can come from a migration, and then need no right to create anything', async () => {
    const { url, sql } = await shop();
    const role = new URL(url).pathname.slice(1);
    await sql(`CREATE ROLE ${role} LOGIN`);
    const pool = poolOn(url.replace('//postgres@', `//${role}@`));
    const start = (createTables: boolean) => {
      const resources = [postgres(pool, { createTables })];
      return startApp({ beans: [beanOn(jobs, { resources }, (_, { send }) => send(done, 1))], destinations: [done] });
    };
    await expect(start(false)).rejects.toThrow(/no table "beanpost".beanpost_meta. Run the SQL of postgresTables/);
    await expect(start(true)).rejects.toThrow(/permission denied.*Grant the permission/);
    await sql(`${postgresTables()}
      GRANT USAGE ON SCHEMA beanpost TO ${role};
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA beanpost TO ${role}`);
    const app = await start(false);
    await app.send(jobs, 1);
    await messagesIn(app, done, 1);
  });

  it('are refused if a newer release has made them', async () => {
    const { resources, sql } = await shop();
    await sql(`${postgresTables()} UPDATE beanpost.beanpost_meta SET version = 2`);
    expect(await rejectionOf(startApp({ resources }))).toMatchObject({
      code: 'STORE_TOO_NEW',
      message: expect.stringMatching(/version 2.*Upgrade beanpost/),
    });
  });

  it.each([
    [undefined, 30],
    ['2d', 2],
  ] as const)('remember a message for an inboxRetention of %s: %i days', async (inboxRetention, days) => {
    const { resources, sql } = await shop({ inboxRetention });
    const app = await startApp({ beans: [beanOn(jobs, { resources }, () => {})] });
    await app.send(jobs, 1);
    await drained(app, jobs);
    const left =
      'SELECT round(extract(epoch FROM expires_at - now()) / 3600)::int AS hours FROM beanpost.beanpost_inbox';
    expect(await sql(left)).toEqual([{ hours: days * 24 }]);
  });

  it('lose the inbox rows whose time is up, and have stranded outbox rows reported', async () => {
    const { db, sql } = await shop();
    const clock = new FakeClock();
    const { logger: log, lines } = recordLogs();
    const brokers = { essential: () => [], ready: async () => {}, settle: <T>(_: unknown, spec: T) => spec };
    const coordinator = new Coordinator(brokers, { clock, log });
    onTestFinished(() => coordinator.close());
    await coordinator.open([participantOf(db as never)], await inMemory());
    await sql(`
      INSERT INTO beanpost.beanpost_inbox SELECT gen_random_uuid(), now() - interval '1 s' FROM generate_series(0, 10000);
      INSERT INTO beanpost.beanpost_inbox VALUES (gen_random_uuid(), now() + interval '1 h');
      INSERT INTO beanpost.beanpost_outbox (broker, created_at, destination, headers, body)
        VALUES ('gone', now() - interval '1 h', 'done', '', '')`);
    await clock.advance(10_000);
    await eventually(() => expect(lines).toMatchObject([{ broker: 'gone', rows: 1 }]));
    expect(await sql('SELECT expires_at > now() AS live FROM beanpost.beanpost_inbox')).toEqual([{ live: true }]);
  });

  it.each([false, true])('are opened without showing the password (twoPhase: %s)', async (twoPhase) => {
    const { url } = await shop();
    const db = postgres(poolOn(`${url.replace('postgres@', 'postgres:hunter2@')}_missing`), { twoPhase });
    const { logger, lines } = recordLogs('trace');
    const error = await rejectionOf(startApp({ resources: [db], logger, provider: `file:${tempFolder()}` }));
    expect([error.code, error.message]).toEqual(['RESOURCE_FAILED', expect.stringMatching(/does not exist/)]);
    expect(inspect([error, lines, db], { depth: null, showHidden: true })).not.toContain('hunter2');
  });
});

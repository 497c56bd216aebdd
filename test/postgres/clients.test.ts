import { type App, MessageDriven, Producer, Service } from 'beanpost';
import { type Postgres, postgres, type SqlRunner } from 'beanpost/postgres';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import { Kysely, sql as kyselySql, PostgresDialect } from 'kysely';
import type pg from 'pg';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { sharedPostgres } from '../support/postgres.js';
import { eventually, gate } from '../support/wait.js';
import { bodiesOf, done, jobs, redelivery, shop } from './support.js';

type Add = (name: string | null) => Promise<unknown>;

/** What the tests need of a database library. */
interface Library {
  add: Add;
  transaction(work: (add: Add, runner: SqlRunner) => Promise<unknown>): Promise<unknown>;
}

const table = pgTable('items', { name: text() });

const libraries: Record<string, (pool: pg.Pool) => Library> = {
  pg(pool) {
    const on = (client: pg.Pool | pg.PoolClient) => (name: unknown) =>
      client.query('INSERT INTO items (name) VALUES ($1)', [name]);
    return {
      add: on(pool),
      async transaction(work) {
        const client = await pool.connect();
        try {
          await client.query('BEGIN');
          await work(on(client), client);
          await client.query('COMMIT');
        } catch (error) {
          await client.query('ROLLBACK');
          throw error;
        } finally {
          client.release();
        }
      },
    };
  },
  Drizzle(pool) {
    const orm = drizzle(pool);
    const on = (tx: Pick<typeof orm, 'insert'>) => async (name: string | null) => tx.insert(table).values({ name });
    return {
      add: on(orm),
      transaction: (work) => orm.transaction((tx) => work(on(tx), (sql) => tx.execute(drizzleSql.raw(sql)))),
    };
  },
  Kysely(pool) {
    const orm = new Kysely<{ items: { name: string | null } }>({ dialect: new PostgresDialect({ pool }) });
    const on = (tx: typeof orm) => (name: string | null) => tx.insertInto('items').values({ name }).execute();
    return {
      add: on(orm),
      transaction: (work) => orm.transaction().execute((tx) => work(on(tx), (sql) => kyselySql.raw(sql).execute(tx))),
    };
  },
};

function sendWithin(app: App, db: Postgres, runner: SqlRunner, body: string) {
  return app.transaction({ resources: [db.within(runner)] }, ({ send }) => send(done, body));
}

describe.runIf(sharedPostgres).each(Object.entries(libraries))('%s', (_, connect) => {
  it("works in each message's own transaction", async () => {
    const { db, resources, items } = await shop();
    const library = connect(db.pool);
    const bothWrote = gate();
    let writes = 0;
    const worker = beanOn(jobs, { resources, concurrency: 2, redelivery: { attempts: 1 } }, async (body) => {
      await library.add(body as string);
      if (++writes === 2) bothWrote.open();
      await bothWrote.opened;
      if (body === 'bad') fail();
    });
    const app = await startApp({ beans: [worker] });
    await Promise.all([app.send(jobs, 'good'), app.send(jobs, 'bad')]);
    await drained(app, jobs);
    expect(await items()).toEqual(['good']);
  });

  it('has its own transactions turned into savepoints', async () => {
    const { db, resources, items } = await shop();
    const library = connect(db.pool);
    const app = await startApp();
    await app.transaction({ resources }, async () => {
      await library.transaction(async (add) => {
        await add('outer');
        await rejectionOf(library.transaction((inner) => inner('undone').then(() => inner(null))));
        await library.transaction((inner) => inner('inner'));
      });
      expect(await items()).toEqual([]);
    });
    expect(await items()).toEqual(['outer', 'inner']);
  });

  it('fails as a whole if, of two nested transactions side by side, one rolls back', async () => {
    const { db, resources, items } = await shop();
    const library = connect(db.pool);
    const app = await startApp();
    const sideBySide = (second: string | null) =>
      app.transaction({ resources }, async () => {
        const [begun, written] = [gate(), gate()];
        await Promise.allSettled([
          library.transaction((add) => begun.opened.then(() => add('first')).then(() => written.open())),
          library.transaction(async (add) => {
            begun.open();
            await written.opened;
            await add(second);
          }),
        ]);
      });
    const error = await rejectionOf(sideBySide(null));
    expect([error.code, error.message]).toEqual(['ROLLED_BACK', expect.stringMatching(/one after another/)]);
    await sideBySide('second');
    expect(await items()).toEqual(['first', 'second']);
  });

  it('is refused outside a transaction', async () => {
    const { db, items } = await shop();
    const error = await rejectionOf(connect(db.pool).add('stray'));
    expect([error.cause ?? error, await items()]).toMatchObject([{ code: 'NO_TRANSACTION' }, []]);
  });

  it('sends from a transaction of its own when that commits, and not if it rolls back', async () => {
    const { db, pool, resources, items, outbox } = await shop();
    const library = connect(pool);
    const app = await startApp({ resources, destinations: [done] });
    const order = (name: string, last: () => unknown) =>
      library.transaction(async (add, runner) => {
        await add(name);
        await sendWithin(app, db, runner, name);
        await last();
      });
    await rejectionOf(order('dropped', fail));
    await order('first', async () => expect((await app.admin.stats(done)).current).toBe(0));
    await messagesIn(app, done, 1);
    await order('second', () => {});
    expect(bodiesOf(await messagesIn(app, done, 2))).toEqual(['first', 'second']);
    expect(await items()).toEqual(['first', 'second']);
    await eventually(async () => expect(await outbox()).toEqual([]));
  });
});

describe.runIf(sharedPostgres)('a database as a resource', () => {
  it('lets an HTTP handler write a row and send a message, both or neither', async () => {
    const { resources, add, items } = await shop();
    const app = await startApp({ destinations: [done] });
    const handle = (name: string, last = () => {}) =>
      app.transaction({ resources }, async () => {
        await app.send(done, name);
        await add(name);
        last();
        return 201;
      });
    await rejectionOf(handle('dropped', fail));
    expect(await handle('kept')).toBe(201);
    expect([await items(), bodiesOf((await app.admin.browse(done)).messages)]).toEqual([['kept'], ['kept']]);
  });

  it('is joined by an injected service', async () => {
    const { resources, add, items } = await shop();
    @Service({ inject: [Producer] })
    class Ledger {
      constructor(private readonly producer: Producer) {}
      async book(name: string) {
        await add(name);
        await this.producer.send(done, name);
      }
    }
    @MessageDriven(jobs, { inject: [Ledger], resources, redelivery })
    class Worker {
      static runs = 0;
      constructor(private readonly ledger: Ledger) {}
      async onMessage() {
        await this.ledger.book(`run ${++Worker.runs}`);
        if (Worker.runs === 1) fail();
      }
    }
    const app = await startApp({ beans: [Worker], destinations: [done] });
    await app.send(jobs, 1);
    expect([bodiesOf(await messagesIn(app, done, 1)), await items()]).toEqual([['run 2'], ['run 2']]);
  });

  it('says how to enlist it, where a transaction has not', async () => {
    const { resources, add } = await shop();
    const app = await startApp();
    await expect(add(1)).rejects.toThrow(/outside a transaction.*use the pool itself/);
    await expect(app.transaction(() => add(1))).rejects.toThrow(/Add it to "resources"/);
    await expect(app.transaction(() => app.transaction({ resources }, () => add(1)))).rejects.toThrow(/outermost/);
  });

  it.each(['COMMIT', ' rollback;', '/* app=shop */ END', '-- done\ncommit', 'BEGIN; SELECT 1', 'BEGIN READ ONLY'])(
    'refuses %j, which would take over its transaction',
    async (statement) => {
      const { db, resources, add, items } = await shop();
      const app = await startApp();
      const error = await rejectionOf(app.transaction({ resources }, () => add(1).then(() => db.query(statement))));
      expect([error.code, await items()]).toEqual(['UNSUPPORTED', []]);
    },
  );

  it('sets the isolation level, and limits that it takes back from the connection afterwards', async () => {
    const { db, pool, resources } = await shop({ isolation: 'serializable' }, { max: 1 });
    const app = await startApp();
    const show = `SELECT current_setting('transaction_isolation') AS level, current_setting('statement_timeout') AS most`;
    const inside = await app.transaction({ resources, timeout: '9s' }, () => db.query(show));
    expect(inside.rows).toEqual([{ level: 'serializable', most: '10s' }]);
    expect((await pool.query(show)).rows).toEqual([{ level: 'read committed', most: '0' }]);
  });

  it("hears of an ORM's commits again after it has lost its connection", async () => {
    const { db, pool, resources, sql } = await shop();
    const app = await startApp({ resources, destinations: [done] });
    const order = (name: string) => libraries.pg?.(pool).transaction((_, client) => sendWithin(app, db, client, name));
    await order('first');
    const cut = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'`;
    await eventually(async () => expect(await sql(cut)).toHaveLength(1));
    await order('second');
    await messagesIn(app, done, 2);
  });

  it('refuses what it cannot use, by name', async () => {
    const { db, pool } = await shop();
    const app = await startApp();
    const borrowed = [db.within(() => {})];
    expect(() => postgres('postgres://' as never)).toThrow(/must be a Pool/);
    expect(() => postgres(pool, { schema: 'a"b' })).toThrow(/schema/);
    expect(() => db.within(pool)).toThrow(/not a pool/);
    expect(() => postgres(pool, { twoPhase: true }).within(() => {})).toThrow(/without "twoPhase"/);
    await expect(app.transaction({ resources: [db, postgres(pool)] }, () => {})).rejects.toThrow(/twoPhase: true/);
    await expect(app.transaction({ resources: borrowed }, (tx) => tx.afterCommit(() => {}))).rejects.toThrow(/hooks/);
    await expect(startApp({ beans: [beanOn(jobs, { resources: borrowed }, () => {})] })).rejects.toThrow(/within\(\)/);
  });
});

// One subject of database.ts, measured once for each message from it: <subject> <url> <concurrency> <count>
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';
import { type Context, createApp, MessageDriven, queue } from '../../dist/index.js';
import { postgres, postgresTables } from '../../dist/postgres.js';

const [name = '', url] = process.argv.slice(2);
const [concurrency = 0, count = 0] = process.argv.slice(4).map(Number);
const INSERT = 'INSERT INTO orders (number, item) VALUES ($1, $2)';
const orders = queue('orders');
const placed = queue('placed');

/** Does `count` inserts. `timed` takes the part that is measured. */
type Subject = (pool: pg.Pool, timed: (work: () => Promise<unknown>) => Promise<void>) => Promise<void>;

function loops(pool: pg.Pool, begin: () => string, commit: string) {
  let next = 0;
  const loop = async () => {
    while (next < count) {
      const number = next++;
      const client = await pool.connect();
      await client.query(begin());
      await client.query(INSERT, [number, 'chair']);
      await client.query(commit);
      client.release();
    }
  };
  return Promise.all(Array.from({ length: concurrency }, loop));
}

const bare: Subject = (pool, timed) => timed(() => loops(pool, () => 'BEGIN', 'COMMIT'));

/** What an inbox and an outbox cost by themselves: their two rows are written, but there is no relay and no broker. */
const byHand: Subject = async (pool, timed) => {
  await pool.query(postgresTables());
  const begin = () =>
    `BEGIN; INSERT INTO beanpost.beanpost_inbox VALUES ('${randomUUID()}', now()) ON CONFLICT DO NOTHING`;
  const commit = `INSERT INTO beanpost.beanpost_outbox (broker, destination, headers, body)
    VALUES ('broker', 'placed', '${'h'.repeat(250)}', '1'); COMMIT`;
  await timed(() => loops(pool, begin, commit));
};

/** From a backlog on disk, until the last message is acknowledged and the last send is in its queue. */
function bean(twoPhase: boolean): Subject {
  return async (pool, timed) => {
    const db = postgres(pool, { twoPhase });
    class PlaceOrder {
      async onMessage(body: unknown, { send }: Context) {
        await db.query(INSERT, [body, 'chair']);
        send(placed, body);
      }
    }
    MessageDriven(orders, { resources: [db], concurrency })(PlaceOrder);
    const folder = mkdtempSync(join(tmpdir(), 'beanpost-bench-'));
    const app = createApp({ provider: `file:${folder}`, resources: [db], destinations: [placed], logger: false });
    const heldBy = async (destination: string) => {
      const { current, pending } = await app.admin.stats(destination);
      return current + pending;
    };
    try {
      await app.start();
      await app.transaction(({ send }) => {
        for (let number = 0; number < count; number++) send(orders, number);
      });
      await timed(async () => {
        await app.addBean(PlaceOrder);
        while ((await heldBy('orders')) > 0) await setTimeout(10);
      });
      assert.equal(await heldBy('placed'), count);
    } finally {
      await app.stop();
      rmSync(folder, { recursive: true });
    }
  };
}

async function measure(subject: Subject) {
  const admin = new pg.Client(url);
  const pool = new pg.Pool({ connectionString: url, max: concurrency + 1 });
  let trips = 0;
  pool.on('connect', (client) => {
    (client as unknown as pg.Client).connection.on('readyForQuery', () => trips++);
  });
  await admin.connect();
  try {
    await admin.query(`DROP SCHEMA IF EXISTS beanpost CASCADE; DROP TABLE IF EXISTS orders;
      CREATE TABLE orders (number int PRIMARY KEY, item text NOT NULL); CHECKPOINT`);
    const clients = await Promise.all(Array.from({ length: concurrency + 1 }, () => pool.connect()));
    for (const client of clients) client.release();
    const result = { rate: 0, trips: 0 };
    await subject(pool, async (work) => {
      const [start, tripsBefore] = [performance.now(), trips];
      await work();
      result.rate = count / ((performance.now() - start) / 1000);
      result.trips = (trips - tripsBefore) / count;
    });
    assert.deepEqual((await admin.query('SELECT count(*)::int FROM orders')).rows, [{ count }]);
    return result;
  } finally {
    await Promise.all([admin.end(), pool.end()]);
  }
}

const subjects: Record<string, Subject> = { bare, byHand, outbox: bean(false), twoPhase: bean(true) };
process.on('message', async () => process.send?.(await measure(subjects[name] as Subject)));

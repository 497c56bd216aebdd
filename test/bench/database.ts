// A bean that inserts a row and sends a message, beside a bare pg loop: database.ts [concurrency] [rounds] [messages]
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';
import { type Context, createApp, MessageDriven, queue } from '../../dist/index.js';
import { postgres } from '../../dist/postgres.js';
import { HOW_TO_GET_POSTGRES, installedPostgres, startPostgres } from '../support/postgres-server.js';

const [concurrency = 16, rounds = 5, count = 10_000] = process.argv.slice(2).map(Number);
const INSERT = 'INSERT INTO orders (number, item) VALUES ($1, $2)';
const orders = queue('orders');
const placed = queue('placed');

/** Does `count` inserts. `timed` takes the part that is measured. */
type Subject = (pool: pg.Pool, timed: (work: () => Promise<unknown>) => Promise<void>) => Promise<void>;

const bare: Subject = (pool, timed) => {
  let next = 0;
  const loop = async () => {
    while (next < count) {
      const number = next++;
      const client = await pool.connect();
      await client.query('BEGIN');
      await client.query(INSERT, [number, 'chair']);
      await client.query('COMMIT');
      client.release();
    }
  };
  return timed(() => Promise.all(Array.from({ length: concurrency }, loop)));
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
    const heldBy = async (name: string) => {
      const { current, pending } = await app.admin.stats(name);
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

async function measure(url: string, subject: Subject) {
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

function median(values: number[]) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] as number;
}

const subjects = { 'bare pg': bare, 'bean, outbox': bean(false), 'bean, two-phase': bean(true) };
const results = Object.entries(subjects).map(([name, subject]) => ({
  name,
  subject,
  runs: [] as { rate: number; ratio: number; trips: number }[],
}));
const server = await startPostgres(installedPostgres() ?? assert.fail(HOW_TO_GET_POSTGRES));
try {
  // The subjects take turns, so that a change in the machine's load reaches them all. Round 0 warms the code up.
  for (let round = 0; round <= rounds; round++) {
    let baseline: number | undefined;
    for (const { subject, runs } of results) {
      const { rate, trips } = await measure(server.url(), subject);
      baseline ??= rate;
      if (round > 0) runs.push({ rate, trips, ratio: rate / baseline });
    }
  }
} finally {
  await server.stop();
}

console.log(`${count} transactions at concurrency ${concurrency}; the median of ${rounds} rounds\n`);
console.log('| Subject | Per second | Of bare pg (range) | Round trips each |\n|---|---|---|---|');
for (const { name, runs } of results) {
  const ratios = runs.map(({ ratio }) => ratio);
  const [middle, least, most] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map((n) => n.toFixed(2));
  const rate = Math.round(median(runs.map((run) => run.rate)));
  console.log(
    `| ${name} | ${rate} | ${middle}x (${least}-${most}) | ${median(runs.map((run) => run.trips)).toFixed(2)} |`,
  );
}

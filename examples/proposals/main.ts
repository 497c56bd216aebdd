import { randomUUID } from 'node:crypto';
import { type Body, BusinessError, createApp, MessageDriven, topic } from 'beanpost';
import { postgres } from 'beanpost/postgres';
import pg from 'pg';
import { z } from 'zod';

const connectionString = process.env.DATABASE_URL;
if (!connectionString) {
  console.error('Set DATABASE_URL to a database for this example, such as postgres://postgres@localhost/scratch');
  process.exit(1);
}

const requests = topic('requests-for-proposals', {
  schema: z.object({ id: z.uuid(), item: z.string(), quantity: z.int().positive() }),
  reply: z.object({ supplier: z.string(), price: z.int() }),
});

const pool = new pg.Pool({ connectionString });
const db = postgres(pool);
await pool.query('CREATE TABLE IF NOT EXISTS proposals (request uuid, supplier text, item text, price int)');

/** Each supplier has a subscription of its own, and would be a program of its own. */
function supplier(name: string, quote: (quantity: number) => number) {
  @MessageDriven(requests, { subscription: name, resources: [db], redelivery: { delay: '100ms' } })
  class Supplier {
    // The row and the reply commit together, or neither does.
    async onMessage({ id, item, quantity }: Body<typeof requests>) {
      await db.query('INSERT INTO proposals (request, supplier, item) VALUES ($1, $2, $3)', [id, name, item]);
      const price = quote(quantity);
      await db.query('UPDATE proposals SET price = $3 WHERE request = $1 AND supplier = $2', [id, name, price]);
      return { supplier: name, price };
    }
  }
  return Supplier;
}

let tries = 0;
const beans = [
  supplier('acme', (quantity) => quantity * 12),
  supplier('globex', (quantity) => {
    if (++tries === 1) throw new Error('the price list did not load'); // rolled back, and retried
    return quantity * 11;
  }),
  supplier('initech', () => {
    throw new BusinessError('initech has no chairs'); // rolled back, and the requester is told
  }),
];

const app = createApp({ beans, logger: false });
await app.start();

const request = { id: randomUUID(), item: 'chair', quantity: 40 };
const { replies, failures } = await app.gather(requests, request, { count: beans.length, timeout: '20s' });
for (const bid of replies.toSorted((a, b) => a.price - b.price)) console.log(`bid: ${bid.supplier} asks ${bid.price}`);
for (const { message } of failures) console.log(`declined: ${message}`);

const { rows } = await pool.query('SELECT supplier FROM proposals WHERE request = $1 ORDER BY price', [request.id]);
console.log(`stored: ${rows.map((row) => row.supplier).join(', ')}`);

await app.stop();
await pool.end();

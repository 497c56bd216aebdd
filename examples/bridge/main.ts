import { setTimeout } from 'node:timers/promises';
import { type Body, bridge, createApp, MessageDriven, queue } from 'beanpost';
import { z } from 'zod';

const url = process.env.RABBITMQ_URL;
if (!url) {
  console.error('Set RABBITMQ_URL to your broker, such as amqp://guest:guest@localhost:5672');
  process.exit(1);
}

const sales = queue('sales', { schema: z.object({ item: z.string(), at: z.date() }) });

// A till sends to its own store, in ./.beanpost, and a bridge forwards from there whenever RabbitMQ can be reached.
await using till = createApp({
  bridges: [bridge({ from: sales, to: { destination: sales, provider: url } })],
  logger: false,
});
await till.start();

for (const item of ['tea', 'scone', 'jam']) {
  await till.send(sales, { item, at: new Date() });
  console.log(`till: stored ${item}`);
}

// Run this with RabbitMQ stopped, and start it later: the sales wait on disk, even if this program is killed.
async function unforwarded(): Promise<number> {
  const { current, pending } = await till.admin.stats(sales);
  return current + pending;
}
for (let waiting = await unforwarded(); waiting > 0; waiting = await unforwarded()) {
  const { status, problems } = till.health();
  if (status !== 'up') console.log(`till: ${status}, with ${waiting} waiting (${problems.join('; ')})`);
  await setTimeout(status === 'up' ? 50 : 1000);
}
console.log('till: everything is forwarded');

// The head office would be another program. It knows only RabbitMQ.
@MessageDriven(sales)
class BookSale {
  onMessage(sale: Body<typeof sales>) {
    console.log(`office: booked ${sale.item}`);
  }
}

await using office = createApp({ provider: url, beans: [BookSale], logger: false });
await office.start();
for (let busy = true; busy; ) {
  await setTimeout(200);
  const { current, pending } = await office.admin.stats(sales);
  busy = current + pending > 0;
}

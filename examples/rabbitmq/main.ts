import { setTimeout } from 'node:timers/promises';
import { createApp } from 'beanpost';
import { pino } from 'pino';
import pretty from 'pino-pretty';
import { ChargeCard, PlaceOrder, ShipOrder } from '../orders/beans.js';
import { orders } from '../orders/destinations.js';

const provider = process.env.RABBITMQ_URL;
if (!provider) {
  console.error('Set RABBITMQ_URL to your broker, such as amqp://guest:guest@localhost:5672');
  process.exit(1);
}

const messageFormat = '{if bean}{bean}: {end}{msg}{if error.message} ({error.message}){end}';
const logger = pino(pretty({ hideObject: true, sync: true, ignore: 'pid,hostname', messageFormat }));

// The beans of the orders example, unchanged. Only `provider` is new, and several processes can now share the work.
await using app = createApp({ provider, beans: [PlaceOrder, ChargeCard, ShipOrder], logger });
await app.start();

const run = Date.now().toString(36).slice(-4);
const basket = [
  { customerId: 'customer-1', item: 'lamp', quantity: 1, cents: 3900 }, // fails once, and is retried
  { customerId: 'customer-1', item: 'chair', quantity: 2, cents: 17800 }, // waits for the lamp
  { customerId: 'customer-2', item: 'chair', quantity: 1, cents: 8900 }, // does not wait
  { customerId: 'customer-3', item: 'desk', quantity: 3, cents: 74700 }, // out of stock
];
for (const [index, line] of basket.entries()) {
  const id = `order-${run}-${index + 1}`;
  await app.send(orders, { ...line, id, placedAt: new Date() });
  logger.info(`RabbitMQ confirmed ${id}: ${line.quantity} x ${line.item} for ${line.customerId}`);
}

async function isBusy(name: string): Promise<boolean> {
  const { current, pending } = await app.admin.stats(name);
  return current + pending > 0;
}
do await setTimeout(200);
while ((await isBusy('orders')) || (await isBusy('orders.paid')));

logger.info(`orders.errors holds ${(await app.admin.stats('orders.errors')).current}, from this run and earlier ones`);

import { setTimeout } from 'node:timers/promises';
import { createApp } from 'beanpost';
import { pino } from 'pino';
import pretty from 'pino-pretty';
import { ChargeCard, PlaceOrder, ShipOrder } from './beans.js';
import { orders } from './destinations.js';

const logger = pino(
  pretty({
    hideObject: true,
    sync: true,
    ignore: 'pid,hostname',
    messageFormat: '{if bean}{bean}: {end}{msg}{if error.message} ({error.message}){end}',
  }),
);

// The messages are kept in ./.beanpost. Kill this program halfway, and its next run finishes them.
await using app = createApp({ beans: [PlaceOrder, ChargeCard, ShipOrder], logger });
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
  logger.info(`stored ${id}: ${line.quantity} x ${line.item} for ${line.customerId}`);
}

for (const name of ['orders', 'orders.paid']) {
  for (
    let stats = await app.admin.stats(name);
    stats.current + stats.pending > 0;
    stats = await app.admin.stats(name)
  ) {
    await setTimeout(50);
  }
}

const { messages } = await app.admin.browse('orders.errors');
logger.info(`orders.errors holds ${messages.length}, from this run and earlier ones`);
for (const { body, failure } of messages) logger.info(`  ${(body as { id: string }).id}: ${failure?.error.message}`);

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createTestApp, replier, type TestApp } from 'beanpost/testing';
import { PlaceOrder } from '../orders/beans.js';
import { charges, orders, paid } from '../orders/destinations.js';
import { Stock } from '../orders/services.js';

const order = { id: 'o1', customerId: 'c1', item: 'lamp', quantity: 1, cents: 3900, placedAt: new Date(0) };

async function shop(reserve: Stock['reserve']): Promise<TestApp> {
  const app = createTestApp({ beans: [PlaceOrder, replier(charges, () => ({ receipt: 'r1' }))] });
  await app.replace(Stock, { reserve }).start();
  return app;
}

test('charges for an order and announces it', async () => {
  await using app = await shop(async () => true);
  await app.send(orders, order);
  await app.settled();
  assert.deepEqual(app.sent(charges), [{ orderId: 'o1', cents: 3900 }]);
  assert.deepEqual(app.sent(paid), [{ orderId: 'o1', receipt: 'r1' }]);
});

test('parks an order that is out of stock, and charges nothing', async () => {
  await using app = await shop(async () => false);
  await app.send(orders, order);
  await app.settled();
  assert.equal(app.parked(orders)[0]?.failure.error.message, 'out of stock: lamp');
  assert.deepEqual(app.sent(charges), []);
});

test('gives up after eight attempts while the warehouse is down', async () => {
  await using app = await shop(() => Promise.reject(new Error('warehouse down')));
  app.allowErrors('warehouse down'); // Without this, the error fails the test.
  await app.send(orders, order);
  await app.advance('10m');
  assert.equal(app.parked(orders)[0]?.failure.attempts, 8);
});

test('announces an order once, even if its first commit fails', async () => {
  await using app = await shop(async () => true);
  app.faults.inject('acknowledge', 'throw', { destination: orders });
  await app.send(orders, order);
  await app.advance('1s');
  assert.equal(app.sent(charges).length, 2); // So the card service must apply each order id once.
  assert.equal(app.sent(paid).length, 1);
});

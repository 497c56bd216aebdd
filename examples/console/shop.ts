import { setTimeout } from 'node:timers/promises';
import { type Body, BusinessError, bridge, type Context, MessageDriven, queue, topic } from 'beanpost';
import { z } from 'zod';

const Order = z.object({
  id: z.string(),
  sku: z.string(),
  quantity: z.int().min(1),
  postcode: z.string(),
  total: z.number().positive(),
});

export const orders = queue('orders', { schema: Order });
const paid = topic('orders.paid', { schema: Order });
const parcels = queue('parcels', { schema: Order });
// It stands for another site's broker.
const picks = queue('warehouse.picks', { schema: Order, provider: 'memory:' });

export const SKUS = ['TEA-ASSAM', 'TEA-SENCHA', 'MUG-BLUE', 'POT-IRON'];

const work = (usual: number) => setTimeout(usual * (0.5 + Math.random()));

@MessageDriven(orders, { concurrency: 4 })
class PlaceOrder {
  async onMessage(order: Body<typeof orders>, ctx: Context) {
    await work(220);
    if (!SKUS.includes(order.sku)) throw new BusinessError(`there is no product "${order.sku}"`);
    ctx.send(paid, order);
  }
}

@MessageDriven(paid, { subscription: 'shipping', concurrency: 4, redelivery: { attempts: 3, delay: '1s' } })
class PrintLabel {
  async onMessage(order: Body<typeof paid>, ctx: Context) {
    await work(120);
    if (order.postcode === '') throw new Error(`the carrier answered 422 for order ${order.id}: no postcode`);
    ctx.send(parcels, order);
  }
}

/** Too slow for a rush, so that a backlog comes and goes. Raise its concurrency in the console. */
@MessageDriven(paid, { subscription: 'receipts', concurrency: 6 })
class SendReceipt {
  async onMessage() {
    await work(500);
  }
}

@MessageDriven(picks, { concurrency: 4 })
class PickParcel {
  async onMessage() {
    await work(150);
  }
}

export const beans = [PlaceOrder, PrintLabel, SendReceipt, PickParcel];
export const bridges = [bridge({ from: parcels, to: picks })];

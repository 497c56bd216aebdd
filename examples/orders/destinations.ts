import { queue, topic } from 'beanpost';
import { z } from 'zod';

const Order = z.object({
  id: z.string(),
  customerId: z.string(),
  item: z.string(),
  quantity: z.int().positive(),
  cents: z.int().positive(),
  placedAt: z.date(),
});

// One customer's orders are handled one at a time, in the order placed. Different customers' run side by side.
export const orders = queue('orders', { schema: Order, unitOfOrder: (order) => order.customerId });

export const charges = queue('charges', {
  schema: z.object({ orderId: z.string(), cents: z.int().positive() }),
  reply: z.object({ receipt: z.string() }),
});

export const paid = topic('orders.paid', { schema: z.object({ orderId: z.string(), receipt: z.string() }) });

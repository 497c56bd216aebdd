import { type Body, BusinessError, type Context, MessageDriven } from 'beanpost';
import { charges, orders, paid } from './destinations.js';
import { Stock } from './services.js';

@MessageDriven(orders, { inject: [Stock], concurrency: 16, redelivery: { attempts: 8, delay: '500ms' } })
export class PlaceOrder {
  constructor(private readonly stock: Stock) {}

  async onMessage(order: Body<typeof orders>, ctx: Context) {
    if (!(await this.stock.reserve(order))) throw new BusinessError(`out of stock: ${order.item}`); // parked, never retried
    const { receipt } = await ctx.request(charges, { orderId: order.id, cents: order.cents }); // leaves at once
    ctx.send(paid, { orderId: order.id, receipt }); // leaves when this message commits
  }
}

@MessageDriven(charges, { concurrency: 4 })
export class ChargeCard {
  onMessage(charge: Body<typeof charges>, ctx: Context) {
    ctx.log.info(`charged ${(charge.cents / 100).toFixed(2)} for ${charge.orderId}`);
    return { receipt: `receipt-${charge.orderId}` };
  }
}

@MessageDriven(paid, { subscription: 'shipping' })
export class ShipOrder {
  onMessage(payment: Body<typeof paid>, ctx: Context) {
    ctx.log.info(`shipped ${payment.orderId}`);
  }
}

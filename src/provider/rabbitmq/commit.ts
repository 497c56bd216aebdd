import { moveTo } from '../outgoing.js';
import type { Outgoing, Retry, Settlement } from '../provider.js';
import { type Handout, type Hold, openHandout } from './hold.js';
import type { Publisher } from './publisher.js';
import { Shipment } from './shipment.js';

const DONE = Promise.resolve();

/**
 * Publishes, awaits every confirm, and only then settles. AMQP's own transactions are not used, since they acknowledge
 * even when a full or leaderless queue has dropped the publish.
 */
export function commitTo(
  publisher: Publisher,
  sends: readonly Outgoing[],
  settlements: readonly Settlement[],
  deadline: number | undefined,
): Promise<void> {
  for (const { delivery } of settlements) openHandout(delivery);
  if (sends.length === 0 && !settlements.some(isRetry)) {
    settle(settlements);
    return DONE;
  }
  const shipment = new Shipment(deadline, (error) => {
    if (error === undefined) settle(afterConfirm);
    else for (const { delivery } of settlements) reopen(delivery as Handout);
  });
  for (const outgoing of sends) shipment.add(outgoing);
  const afterConfirm = settlements.map((settlement): Settlement => {
    const handout = settlement.delivery as Handout;
    handout.state = 'settling';
    handout.shipment = shipment;
    const copy = isRetry(settlement) ? handout.holder.copyFor(settlement) : undefined;
    if (!copy || !isRetry(settlement)) return settlement;
    shipment.add(copy, { attempts: settlement.attempts, deliveries: handout.deliveryCount });
    return { kind: 'acknowledge', delivery: handout };
  });
  if (shipment.parcels.length > 0) publisher.ship(shipment);
  else shipment.end(undefined);
  return shipment.ended;
}

export function scatter(publisher: Publisher, queue: string, packs: readonly Hold[], deadline: number): Promise<void> {
  const shipment = new Shipment(deadline, () => {});
  for (const pack of packs) {
    for (const { envelope, attempts, deliveries: ended, handout } of pack.messages) {
      const deliveries = ended + Number(pack.interrupted || handout !== undefined);
      shipment.add(
        moveTo({ kind: 'queue', name: queue }, envelope, {}),
        deliveries > 0 ? { attempts, deliveries } : undefined,
      );
    }
  }
  publisher.ship(shipment);
  return shipment.ended;
}

function isRetry(settlement: Settlement): settlement is Retry {
  return settlement.kind === 'retry';
}

function settle(settlements: readonly Settlement[]): void {
  for (const settlement of settlements) {
    const handout = settlement.delivery as Handout;
    if (handout.state === 'ended') continue;
    handout.state = 'ended';
    handout.holder.settle(handout.hold, settlement);
  }
}

function reopen(handout: Handout): void {
  handout.shipment = undefined;
  if (handout.state === 'settling') handout.state = 'open';
}

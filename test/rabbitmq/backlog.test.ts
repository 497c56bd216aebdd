import { EventEmitter } from 'node:events';
import { expect, it, vi } from 'vitest';
import { systemClock } from '../../src/core/clock.js';
import { createEnvelope } from '../../src/core/message.js';
import { Publisher } from '../../src/provider/rabbitmq/publisher.js';
import { Routes } from '../../src/provider/rabbitmq/routes.js';
import { Shipment } from '../../src/provider/rabbitmq/shipment.js';
import { countHeld } from '../support/garbage.js';

it.for([undefined, 'unit'])(
  'lets go of sends that were given up behind one that still waits (unit: %s)',
  async (unit) => {
    const parts = { routes: new Routes(), clock: systemClock, site: () => undefined, obstacle: () => 'it is blocked' };
    const publisher = new Publisher(1, parts);
    const ship = () => {
      const shipment = new Shipment(undefined, () => {});
      const envelope = createEnvelope('id', 0, { payload: '', contentType: undefined }, { unitOfOrder: unit });
      shipment.add({ to: { kind: 'queue', name: 'work' }, role: 'send', envelope, due: undefined, deduplicate: false });
      shipment.ended.catch(() => {});
      publisher.ship(shipment);
      return shipment;
    };
    const head = ship();
    const givenUp = Array.from({ length: 1000 }, () => {
      const shipment = ship();
      shipment.end('its time is up');
      return new WeakRef(shipment);
    });
    expect(await countHeld(givenUp)).toBeLessThan(10);
    publisher.close();
    await expect(head.ended).rejects.toMatchObject({ code: 'NOT_SENT' });
    await publisher.idle();
  },
);

it('does not publish a pack whose commit ran out of time while it was being filled', async () => {
  const routes = new Routes();
  const clock = { ...systemClock, now: () => 0, elapsed: vi.fn(() => 0), after: () => ({ cancel() {} }) };
  const channel = Object.assign(new EventEmitter(), { publish: vi.fn() });
  const site = { connection: { publishing: { createConfirmChannel: async () => channel } } } as never;
  const publisher = new Publisher(1, { routes, clock, site: () => site, obstacle: () => 'it is slow' });
  await publisher.prefill(site);
  vi.spyOn(routes, 'packs').mockReturnValue(true);
  // The deadline passes once the first of the two has been let through.
  vi.spyOn(routes, 'isReady').mockImplementation(() => Boolean(clock.elapsed.mockReturnValue(20)));
  const shipment = new Shipment(10, () => {});
  for (const id of ['a', 'b']) {
    const envelope = createEnvelope(id, 0, { payload: '', contentType: undefined }, {});
    shipment.add({ to: { kind: 'queue', name: 'work' }, role: 'send', envelope, due: undefined, deduplicate: false });
  }
  publisher.ship(shipment);
  await expect(shipment.ended).rejects.toMatchObject({ code: 'NOT_SENT' });
  expect(channel.publish).not.toHaveBeenCalled();
  await publisher.idle();
});

import { type BeanpostError, type DestinationOptions, MessageDriven, queue } from 'beanpost';
import { expect } from 'vitest';
import { startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import type { ProviderUnderTest } from '../support/providers.js';
import { eventually } from '../support/wait.js';

/** Starts an app with one queue, whose bean records the bodies it is given. */
export async function startReceiver(under: ProviderUnderTest, options: DestinationOptions = {}) {
  const inbox = queue('inbox', options);
  const received: unknown[] = [];
  @MessageDriven(inbox)
  class Receiver {
    onMessage(body: unknown) {
      received.push(body);
    }
  }
  const provider = (await under.setUp())();
  const { lines, logger } = recordLogs('warn');
  const app = await startApp({ provider, beans: [Receiver], logger });

  /** Sends a body, and resolves to what the bean was given. */
  async function deliver(body: unknown) {
    const index = received.length;
    await app.send(inbox, body);
    await eventually(async () => {
      if (received.length === index) expect((await app.admin.stats('inbox.errors')).current).toBeGreaterThan(0);
    });
    expect(received.length, 'the body was parked').toBe(index + 1);
    return received[index];
  }

  /** Sends a body that must be refused, and resolves to the error. */
  function refusal(body: unknown) {
    return app.send(inbox, body).then(
      () => expect.unreachable('the body was accepted'),
      (error: BeanpostError) => error,
    );
  }

  return { app, provider, inbox, received, lines, deliver, refusal };
}

export function nest(depth: number, leaf: unknown, wrap: (inner: unknown) => unknown = (next) => ({ next })) {
  let value = leaf;
  for (let level = 0; level < depth; level++) value = wrap(value);
  return value;
}

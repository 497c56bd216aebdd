import { type BeanSettings, type Body, type Context, type Destination, MessageDriven, type Provider } from 'beanpost';
import { memoryProvider } from '../support/providers.js';

/** A bean named `Worker`, for tests that are about its handler rather than its class. */
export function beanOn<D extends Destination>(
  destination: D,
  settings: BeanSettings,
  handle: (body: Body<D>, ctx: Context<Body<D>>) => unknown,
) {
  class Worker {
    onMessage(body: unknown, ctx: Context) {
      return handle(body, ctx);
    }
  }
  return MessageDriven<Destination>(destination, settings)(Worker);
}

/** A real provider with some of its calls replaced. */
export function wrap(provider: Provider, changes: Partial<Provider>): Provider {
  return {
    capabilities: provider.capabilities,
    admin: provider.admin,
    pauses: provider.pauses,
    identify: () => provider.identify(),
    health: () => provider.health(),
    open: (environment) => provider.open(environment),
    declare: (specs) => provider.declare(specs),
    remove: (name, discard) => provider.remove(name, discard),
    consume: (source, wake) => provider.consume(source, wake),
    commit: (...commit) => provider.commit(...commit),
    recordAttempts: (delivery, attempts) => provider.recordAttempts(delivery, attempts),
    close: () => provider.close(),
    ...changes,
  };
}

export async function inMemory(): Promise<Provider> {
  return (await memoryProvider.setUp())();
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function fail(thrown: unknown = new Error('broken')): never {
  throw thrown;
}

/** Resolves to the reason of a promise that must reject. */
export function rejectionOf(promise: Promise<unknown>): Promise<Error & { code?: string }> {
  return promise.then(
    () => fail(new Error('it did not reject')),
    (error) => error,
  );
}

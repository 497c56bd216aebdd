import type { Container } from 'inversify';
import { currentInvocation } from '../container/invocation.js';
import type { Messaging } from '../session/messaging.js';
import { Producer } from '../session/producer.js';

/**
 * The `Producer` of one container. Its singletons outlive an app, so it sends through the app whose handler is running
 * or, outside a handler, through the one most recently made with that container.
 */
class InjectedProducer extends Producer {
  readonly apps = new WeakSet<Messaging>();

  constructor(public latest: () => Messaging) {
    super();
  }

  protected get messaging(): Messaging {
    const invocation = currentInvocation();
    return invocation && this.apps.has(invocation.messaging) ? invocation.messaging : this.latest();
  }
}

const producers = new WeakMap<Container, InjectedProducer>();

/** Returns a function to call with the app's messaging, once it has one. */
export function bindProducer(container: Container, messaging: () => Messaging): (messaging: Messaging) => void {
  const producer = producers.get(container) ?? new InjectedProducer(messaging);
  producer.latest = messaging;
  producers.set(container, producer);
  if (!container.isCurrentBound(Producer)) container.bind(Producer).toConstantValue(producer);
  return (started) => producer.apps.add(started);
}

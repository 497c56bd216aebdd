import type { Newable } from 'inversify';
import { BeanpostError } from '../core/errors.js';
import { currentInvocation, type Invocation } from './invocation.js';

/**
 * What is injected in place of something that belongs to one message. Each use goes to the instance for the message
 * being handled, so even a singleton can hold it, and a message costs no container.
 */
export function standInFor(type: Newable, instanceFor: (invocation: Invocation) => object | undefined): object {
  const current = (): object => {
    const invocation = currentInvocation();
    const instance = invocation && instanceFor(invocation);
    if (instance) return instance;
    throw new BeanpostError(
      'NO_MESSAGE_SCOPE',
      `${type.name} belongs to one message, so it can be used only while a handler runs: not in a constructor or postConstruct, and not after the handler has returned or timed out.`,
    );
  };
  return new Proxy(Object.create(type.prototype), {
    get(target, key) {
      // Inversify asks each value whether it is a promise, and loggers probe with symbols.
      if (key === 'constructor' || ((key === 'then' || typeof key === 'symbol') && !(key in target)))
        return target[key];
      if (typeof Object.getOwnPropertyDescriptor(holderOf(target, key), key)?.value !== 'function') {
        return Reflect.get(current(), key);
      }
      // Looked up at each call, so that a method kept from one message serves the next.
      return (...args: unknown[]) =>
        (current() as Record<PropertyKey, (...args: unknown[]) => unknown>)[key]?.(...args);
    },
    set: (_, key, value) => Reflect.set(current(), key, value),
    has: (_, key) => Reflect.has(current(), key),
    deleteProperty: (_, key) => Reflect.deleteProperty(current(), key),
    ownKeys: () => Reflect.ownKeys(current()),
    getOwnPropertyDescriptor(_, key) {
      const descriptor = Reflect.getOwnPropertyDescriptor(current(), key);
      return descriptor && { ...descriptor, configurable: true };
    },
  });
}

function holderOf(target: object, key: PropertyKey): object {
  const parent = Object.getPrototypeOf(target);
  return parent === null || Object.hasOwn(target, key) ? target : holderOf(parent, key);
}

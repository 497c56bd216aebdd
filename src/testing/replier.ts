import { type BeanEntry, defineBean } from '../container/bean-definition.js';
import type { BeanSettings } from '../container/bean-options.js';
import { type Bean, type BeanClass, MessageDriven } from '../container/message-driven.js';
import { type Destination, definitionOf } from '../core/destination.js';
import { invalidOption } from '../core/options.js';

const CONCURRENCY = 1_000;
const repliers = new WeakSet<object>();

/**
 * A bean made of one function, to stand in for whoever answers on a destination. In a test app's `beans`, it takes the
 * place of the others on that queue or subscription. It handles 1,000 messages at once, unless `options` say otherwise.
 */
export function replier<D extends Destination>(
  destination: D,
  answer: Bean<D>['onMessage'],
  options: Omit<BeanSettings, 'batch'> = {},
): BeanClass {
  const { kind, name } = definitionOf('replier()', destination);
  if (typeof answer !== 'function') throw invalidOption('replier()', 'the second argument must be a function');
  class Replier {
    readonly onMessage = answer;
  }
  Object.defineProperty(Replier, 'name', { value: `replier(${name})` });
  const source = kind === 'topic' && options.subscription === undefined ? { durable: false } : {};
  MessageDriven(destination, { concurrency: CONCURRENCY, ...source, ...options })(Replier);
  repliers.add(Replier);
  return Replier;
}

/** Leaves out the beans whose places repliers take. */
export function withoutReplaced(entries: readonly BeanEntry[]): BeanEntry[] {
  const beans = entries.map(defineBean);
  const taken = new Set(beans.filter(({ type }) => repliers.has(type)).map(({ source }) => source.name));
  const kept = beans.map(({ type, source }) => repliers.has(type) || !taken.has(source.name));
  return entries.filter((_, index) => kept[index]);
}

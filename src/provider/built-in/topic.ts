import type { DestinationSpec, SubscriptionSpec } from '../../core/destination-spec.js';
import { type Selector, selectorOf } from '../../selector/selector.js';
import { SelectorIndex } from '../../selector/selector-index.js';
import type { Outgoing, Stats } from '../provider.js';
import type { Queue } from './queue.js';

export class Topic {
  /** Each with its selector. */
  readonly subscriptions = new Map<Queue, Selector | undefined>();
  total = 0;
  private readonly unselective = new Set<Queue>();
  private readonly selective = new SelectorIndex<Queue>();

  constructor(private settings: DestinationSpec) {}

  get spec(): DestinationSpec {
    return this.settings;
  }

  /** A subscription follows its topic's settings even while no bean is reading it. */
  set spec(topic: DestinationSpec) {
    this.settings = topic;
    for (const queue of this.subscriptions.keys()) queue.spec = { ...(queue.spec as SubscriptionSpec), topic };
  }

  subscribe(queue: Queue): void {
    const selector = selectorOf((queue.spec as SubscriptionSpec).selector);
    this.unsubscribe(queue);
    this.subscriptions.set(queue, selector);
    if (selector) this.selective.add(selector, queue);
    else this.unselective.add(queue);
  }

  unsubscribe(queue: Queue): void {
    const selector = this.subscriptions.get(queue);
    this.subscriptions.delete(queue);
    if (selector) this.selective.delete(selector, queue);
    else this.unselective.delete(queue);
  }

  recipientsOf({ envelope, except }: Outgoing): Iterable<Queue> {
    if (this.selective.size === 0 && !except) return this.unselective;
    return [...this.unselective, ...this.selective.matching(envelope)].filter(
      ({ spec }) => !except?.includes(spec.name),
    );
  }

  stats(): Stats {
    const queues = [...this.subscriptions.keys()];
    const parts = queues.map((queue) => queue.stats());
    const sum = (field: 'current' | 'pending' | 'bytes' | 'pendingBytes' | 'totalBytes' | 'consumers'): number =>
      parts.reduce((total, part) => total + (part[field] ?? 0), 0);
    return {
      kind: 'topic',
      current: sum('current'),
      pending: sum('pending'),
      total: this.total,
      bytes: sum('bytes'),
      pendingBytes: sum('pendingBytes'),
      totalBytes: sum('totalBytes'),
      consumers: sum('consumers'),
      subscriptions: queues.map((queue) => queue.spec.name),
    };
  }
}

import { displayName } from '../core/destination-spec.js';
import type { Links, Place } from '../session/link.js';
import type { Outage } from './breaker.js';
import type { Dispatcher } from './dispatcher.js';
import type { RunningHandler } from './runner.js';
import type { Durations } from './timings.js';

/** One bean in one process. Its counts are since it started. */
export interface BeanStatus {
  readonly name: string;
  readonly destination: string;
  /** The queue or subscription that it consumes; for a subscription with no name, the topic. */
  readonly source: Place;
  /** `undefined` if it deletes what fails. */
  readonly errorsTo: Place | undefined;
  /** Where it has been seen to send. */
  readonly sendsTo: readonly Place[];
  /** `blocked` is by a pause of production where it sends, `paused` by one of consumption, and `suspended` by its breaker. */
  readonly state: 'running' | 'paused' | 'blocked' | 'suspended';
  readonly outage: Outage | undefined;
  readonly concurrency: number;
  readonly instances: number;
  readonly handlers: readonly RunningHandler[];
  readonly handled: number;
  readonly retried: number;
  readonly parked: number;
  readonly durations: Durations;
}

export function statusOf(dispatcher: Dispatcher, links: Links): BeanStatus {
  const { bean, pool, runner, provider, outlets, breaker } = dispatcher;
  const link = links.to(provider);
  const isPaused = provider.pauses.holds(bean.source, 'consumption');
  return {
    name: bean.name,
    destination: bean.destination.name,
    source: link.placeOf(displayName(bean.source)),
    errorsTo: typeof bean.errorsTo === 'string' ? undefined : link.placeOf(bean.errorsTo.name),
    sendsTo: [...outlets.byProvider].flatMap(([to, names]) => [...names].map((name) => links.to(to).placeOf(name))),
    state: isPaused ? 'paused' : breaker.outage ? 'suspended' : outlets.isBlocked ? 'blocked' : 'running',
    outage: breaker.outage,
    concurrency: pool.concurrency,
    instances: pool.size,
    handlers: runner.handlers(),
    handled: dispatcher.committer.handled,
    ...dispatcher.settler.counts,
    durations: runner.timings.durations,
  };
}

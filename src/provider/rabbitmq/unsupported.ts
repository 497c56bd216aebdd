import { type DestinationSpec, displayName, type Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { DEFAULT_PRIORITY } from '../../core/message.js';
import type { Source } from '../provider.js';
import { hasPriorities, isForeign, isTemporary, PARTITION_PREFETCH, partitionsOf } from './layout.js';

const USE_BUILT_IN = 'Remove it, or keep this destination on the built-in provider';

export function unsupported(spec: Spec, what: string, wayOut: string): BeanpostError {
  const subject = `${spec.kind} "${displayName(spec)}"`;
  return new BeanpostError('UNSUPPORTED', `${subject}: RabbitMQ cannot honour ${what}. ${wayOut}.`);
}

export function assertSupported(spec: DestinationSpec): void {
  const { sort = [], quota, threshold, gathersFor, deduplicationWindow, expiresTo, ordered } = spec;
  const keys = sort.map((key) => `${'header' in key ? key.header : 'property'} ${key.order ?? 'asc'}`).join();
  if (!['', 'arrival asc', 'priority desc', 'priority desc,arrival asc'].includes(keys)) {
    throw unsupported(spec, 'this "sort"', `It sorts only by [{ header: 'priority', order: 'desc' }]. ${USE_BUILT_IN}`);
  }
  if (ordered && hasPriorities(spec)) throw unsupported(spec, '"sort" together with "unitOfOrder"', USE_BUILT_IN);
  if (quota) throw unsupported(spec, '"quota", since a full queue would also refuse its own retries', USE_BUILT_IN);
  if (threshold) throw unsupported(spec, '"threshold", since it tells senders nothing of a backlog', USE_BUILT_IN);
  if (deduplicationWindow) throw unsupported(spec, '"deduplicationWindow", since it drops no repeats', USE_BUILT_IN);
  if (gathersFor) {
    const wayOut = 'Parts can pass through it: bridge them to a destination on the built-in provider';
    throw unsupported(spec, '"unitOfWork", since it would hand the parts to different consumers', wayOut);
  }
  if (expiresTo === 'log') {
    const what = `expirationDestination: 'log', since the broker expires messages unseen`;
    throw unsupported(spec, what, `Name a queue, or 'discard'`);
  }
  if (isTemporary(spec) && (ordered || hasPriorities(spec))) {
    throw unsupported(spec, `"${ordered ? 'unitOfOrder' : 'sort'}" on a temporary ${spec.kind}`, USE_BUILT_IN);
  }
  for (const { priority = DEFAULT_PRIORITY, delay, timeToLive } of [spec.defaults ?? {}, spec.overrides ?? {}])
    assertSendable(spec, priority, Boolean(delay), Boolean(timeToLive));
  const isPlainQueue =
    spec.kind === 'queue' && !ordered && !hasPriorities(spec) && !isForeign(spec) && !isTemporary(spec);
  if (spec.rabbitmq?.pack && !isPlainQueue)
    throw unsupported(
      spec,
      '"pack" on a topic, or on a queue that is ordered, sorted, existing or temporary',
      'Remove it',
    );
  if (!isForeign(spec)) return;
  const option = ordered ? 'unitOfOrder' : spec.kind === 'queue' && expiresTo ? 'expirationDestination' : undefined;
  if (option)
    throw unsupported(spec, `"${option}" on an existing ${spec.kind}`, 'Remove it, or let beanpost declare this');
}

export function assertSendable(spec: Spec, priority: number, isDelayed: boolean, expires: boolean): void {
  if (priority !== DEFAULT_PRIORITY && !hasPriorities(spec) && !isForeign(spec)) {
    const wayOut = `Declare it with { sort: [{ header: 'priority', order: 'desc' }] }, which makes it a classic queue`;
    throw unsupported(spec, '"priority" on a quorum queue', wayOut);
  }
  if (isDelayed && partitionsOf(spec) > 0) {
    throw unsupported(spec, '"delay" together with "unitOfOrder"', 'Send it to another queue, whose bean forwards it');
  }
  if (isDelayed && isTemporary(spec)) throw unsupported(spec, `"delay" on a temporary ${spec.kind}`, 'Remove it');
  if ((isDelayed || expires) && isForeign(spec)) {
    const what = `"${isDelayed ? 'delay' : 'timeToLive'}" on an existing ${spec.kind}, which could drop the message`;
    throw unsupported(spec, what, 'Remove it');
  }
}

export function assertConsumable(spec: Spec, { selector, exclusive, prefetch }: Source): void {
  if (selector) {
    const wayOut = 'Give each kind of message its own queue, or select on subscriptions to a topic';
    throw unsupported(spec, 'a "selector" on a queue, since it cannot leave a message for another consumer', wayOut);
  }
  if (exclusive && isForeign(spec)) throw unsupported(spec, '"exclusive" on an existing queue', 'Remove it');
  if (partitionsOf(spec) === 0) return;
  if (exclusive) {
    throw unsupported(spec, '"exclusive" with "unitOfOrder"', 'Remove it; each unit has one consumer at a time anyway');
  }
  if (prefetch !== undefined) {
    throw unsupported(spec, '"prefetch" with "unitOfOrder"', `Remove it; a partition fetches ${PARTITION_PREFETCH}`);
  }
}

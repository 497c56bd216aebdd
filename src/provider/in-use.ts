import { BeanpostError } from '../core/errors.js';
import type { Stats } from './provider.js';

/** What `Provider.remove` refuses. */
export function assertRemovable(name: string, { kind, consumers, current, pending }: Stats, discard: boolean): void {
  const messages = current + pending;
  if (consumers === 0 && (discard || messages === 0)) return;
  const fault =
    consumers > 0
      ? 'has a consumer. Close that first'
      : `holds ${messages === 1 ? 'a message' : `${messages} messages`}. Empty it first, or pass { force: true }`;
  throw new BeanpostError('DESTINATION_IN_USE', `${kind} "${name}" was not deleted, since it ${fault}.`);
}

/** What `Provider.remove` refuses with `onlySubscription`. A subscription's full name may be a queue's or a topic's. */
export function notASubscription(name: string, kind: Stats['kind']): BeanpostError {
  const message = `"${name}" is a ${kind}, and not a subscription, so it was left alone. To delete it, use app.admin.delete().`;
  return new BeanpostError('DESTINATION_CONFLICT', message);
}

/** What `Provider.consume` refuses. `owner` is the queue or subscription, as errors name it. */
export function exclusivityConflict(owner: string, isHeldExclusively: boolean): BeanpostError {
  const fault = isHeldExclusively ? 'has an exclusive consumer' : 'has a consumer, so no other can be exclusive';
  return new BeanpostError('DESTINATION_IN_USE', `${owner} ${fault}. Close that one first.`);
}

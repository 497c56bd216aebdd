import { backoffDelay } from '../core/backoff.js';
import type { FailureReason } from '../core/failure.js';
import { isRequest } from '../provider/outgoing.js';
import type { Delivery } from '../provider/provider.js';
import type { Redelivery } from './redelivery.js';

export type Outcome =
  | { readonly kind: 'retry'; readonly attempts: number; readonly delay: number }
  | { readonly kind: 'park'; readonly attempts: number };

/** What follows a failed run. */
export function afterFailure(
  reason: FailureReason,
  delivery: Pick<Delivery, 'attempts' | 'envelope' | 'longestRetry'>,
  redelivery: Redelivery,
  now: number,
  random?: number,
): Outcome {
  // A crash was charged before the run.
  const attempts = delivery.attempts + (reason === 'crash' ? 0 : 1);
  if (reason !== 'error' || attempts >= redelivery.attempts) return { kind: 'park', attempts };
  const delay = backoffDelay(redelivery, attempts, random);
  // The caller would be gone before the retry, so it hears of the failure now.
  const tooLate = isRequest(delivery.envelope) && now + delay >= (delivery.envelope.expiration as number);
  const tooLong = delay > (delivery.longestRetry ?? delay);
  return tooLate || tooLong ? { kind: 'park', attempts } : { kind: 'retry', attempts, delay };
}

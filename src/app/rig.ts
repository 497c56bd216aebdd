import type { Clock } from '../core/clock.js';
import type { Faults } from '../core/faults.js';
import type { Observer } from '../provider/provider.js';
import type { ProviderChooser } from './choose-provider.js';

/** What the testing kit puts into an app. */
export interface Rig {
  /** Default: the system's. */
  readonly clock?: Clock | undefined;
  /** Told beside the message log. Default: none. */
  readonly observer?: Observer | undefined;
  /** Default: none, unless `app.faults` is read before the start. */
  readonly faults?: Faults | undefined;
  /** Default: the providers that the app names. */
  readonly providers?: Pick<ProviderChooser, 'main' | 'choose'> | undefined;
}

export function bothObservers(first: Observer | undefined, second: Observer | undefined): Observer | undefined {
  if (!first || !second) return first ?? second;
  return {
    delivered(delivery) {
      first.delivered(delivery);
      second.delivered(delivery);
    },
    committing(...commit) {
      first.committing(...commit);
      second.committing(...commit);
    },
  };
}

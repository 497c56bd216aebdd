import type { Timer } from '../../core/clock.js';
import { detached } from '../../core/detached.js';
import type { Messaging } from '../../session/messaging.js';
import { Tap, type Wanted } from './tap.js';

/** Long enough for a caller's next call, and short enough to strand nothing that a broker has sent ahead. */
const LINGER = 1_000;

/** The open taps. One closes soon after its last use. */
export class Taps {
  private readonly open = new Map<string, Tap>();
  private readonly idle = new Map<Tap, Timer>();

  constructor(
    private readonly messaging: Messaging,
    private readonly onStop: () => void,
  ) {}

  /** Each needs a `release`. */
  use(wanted: Wanted): Tap {
    const tap = this.open.get(keyOf(wanted)) ?? detached(() => this.create(wanted));
    tap.uses++;
    this.idle.get(tap)?.cancel();
    this.idle.delete(tap);
    return tap;
  }

  release(tap: Tap): void {
    if (--tap.uses > 0 || this.open.get(keyOf(tap.wanted)) !== tap || this.messaging.isStopping) return;
    const timer = detached(() => this.messaging.environment.clock.after(LINGER, () => void this.close(tap)));
    this.idle.set(tap, timer);
  }

  private create(wanted: Wanted): Tap {
    // A subscription's selector cannot change under a consumer, and idle taps must not pile up under many selectors.
    const rivals = [...this.idle.keys()].filter((other) => other.wanted.spec.name === wanted.spec.name);
    const tap = new Tap(this.messaging, wanted, Promise.all(rivals.map((rival) => this.close(rival))), () => {
      this.forget(tap);
      this.onStop();
    });
    tap.opened.catch(() => this.close(tap));
    this.open.set(keyOf(wanted), tap);
    return tap;
  }

  /** One that cannot be closed ends with its connection. */
  private close(tap: Tap): Promise<void> {
    this.forget(tap);
    return tap.close().catch(() => {});
  }

  private forget(tap: Tap): void {
    this.idle.get(tap)?.cancel();
    this.idle.delete(tap);
    if (this.open.get(keyOf(tap.wanted)) === tap) this.open.delete(keyOf(tap.wanted));
  }
}

function keyOf({ found, spec, source }: Wanted): string {
  const selector = spec.kind === 'subscription' ? spec.selector : source.selector?.text;
  return JSON.stringify([found.link.name, spec.kind, spec.name, selector]);
}

import { addAbortListener } from 'node:events';
import { endsBy, type Timer } from '../../core/clock.js';
import { detached } from '../../core/detached.js';
import { formatDuration } from '../../core/duration.js';
import { BeanpostError } from '../../core/errors.js';
import { randomId } from '../../core/ids.js';
import { payloadSize } from '../../core/message.js';
import type { Messaging } from '../../session/messaging.js';
import type { Received } from '../../session/received.js';
import type { User } from '../access.js';
import { Allowance } from './allowance.js';
import type { Tap, Wanted } from './tap.js';
import { Taps } from './taps.js';

/** A message that an HTTP caller holds for a time. */
export interface Lease {
  readonly receipt: string;
  readonly received: Received;
  /** In milliseconds since the epoch. */
  readonly leaseEnds: number;
}

interface Held extends Lease {
  readonly user: User;
  readonly tap: Tap;
  readonly size: number;
  leaseEnds: number;
  timer: Timer | undefined;
}

const MiB = 1024 * 1024;

/** Who holds which message, and until when. How one is settled is its session's business. */
export class Leases {
  private readonly held = new Map<string, Held>();
  private readonly taps: Taps;
  private readonly count = new Allowance('TOO_MANY_UNACKNOWLEDGED', 'leases', 1_000, 10_000);
  private readonly bytes = new Allowance('TOO_MANY_UNACKNOWLEDGED', 'bytes under lease', 256 * MiB, 512 * MiB);

  constructor(private readonly messaging: Messaging) {
    this.taps = new Taps(messaging, () => {
      for (const lease of this.held.values()) this.end(lease, () => putBackFreely(lease.received));
    });
  }

  /** `signal` is aborted if the caller leaves before it has its answer. The message then goes back uncharged. */
  async take(
    user: User,
    wanted: Wanted,
    timeout: number,
    length: number,
    signal: AbortSignal,
  ): Promise<Lease | undefined> {
    this.bytes.check(user);
    this.count.check(user);
    const tap = this.taps.use(wanted);
    // Counted from now, or the calls that wait could all pass the ceiling together.
    this.count.add(user, 1);
    let received: Received | undefined;
    try {
      received = this.withinBytes(user, await tap.receive(timeout, signal));
    } finally {
      if (!received) {
        this.count.add(user, -1);
        this.taps.release(tap);
      }
    }
    if (!received) return undefined;
    const size = payloadSize(received.delivery.envelope.payload);
    const lease: Held = { receipt: randomId(), received, user, tap, size, leaseEnds: 0, timer: undefined };
    this.bytes.add(user, size);
    this.held.set(lease.receipt, lease);
    this.renew(lease, length);
    // By its receipt, since the signal may outlive the lease, and must not keep the message in memory.
    addAbortListener(signal, this.abandonment(lease.receipt));
    return lease;
  }

  /** Another user's receipt is as good as none. */
  find(user: User, receipt: string): Lease {
    const lease = this.held.get(receipt);
    if (lease?.user === user) return lease;
    throw new BeanpostError(
      'DELIVERY_LOST',
      'You hold no message by this receipt. It was settled already, or its lease has ended and it is delivered again.',
    );
  }

  extend(user: User, receipt: string, length: number): Lease {
    const lease = this.find(user, receipt) as Held;
    this.renew(lease, length);
    return lease;
  }

  /** The lease ends at once, so that nothing else can settle the message while `how` does, even past `timeout`. */
  async settle(
    user: User,
    receipt: string,
    timeout: number,
    how: (received: Received) => Promise<void>,
  ): Promise<void> {
    const { clock } = this.messaging.environment;
    const lease = this.find(user, receipt) as Held;
    const settling = this.end(lease, () => how(lease.received));
    if (await endsBy(clock, clock.elapsed() + timeout, settling)) return settling;
    throw new BeanpostError(
      'OUTCOME_UNKNOWN',
      `The broker has not stored this in ${formatDuration(timeout)}. The app goes on trying; if that fails, the message is delivered again.`,
    );
  }

  /** Other calls may have used up the room while this one waited. */
  private withinBytes(user: User, received: Received | undefined): Received | undefined {
    try {
      if (received) this.bytes.check(user);
      return received;
    } catch (error) {
      putBackFreely(received as Received);
      throw error;
    }
  }

  private abandonment(receipt: string): () => void {
    return () => {
      const lease = this.held.get(receipt);
      if (lease) this.end(lease, () => putBackFreely(lease.received));
    };
  }

  /** One that runs out costs an attempt, so that a message which kills its every taker is parked in the end. */
  private renew(lease: Held, length: number): void {
    const { clock } = this.messaging.environment;
    const runOut = (): void => {
      const message = `Its lease of ${formatDuration(length)} ended before "${lease.user.name}" settled it.`;
      this.end(lease, () => lease.received.putBack(new BeanpostError('HANDLER_TIMEOUT', message)));
    };
    lease.timer?.cancel();
    lease.timer = detached(() => clock.after(length, runOut));
    lease.leaseEnds = Math.floor(clock.now() + length);
  }

  private end<T>({ receipt, user, size, timer, tap }: Held, settle: () => T): T {
    this.held.delete(receipt);
    timer?.cancel();
    this.count.add(user, -1);
    this.bytes.add(user, -size);
    const settling = settle();
    const release = (): void => this.taps.release(tap);
    Promise.resolve(settling).then(release, release);
    return settling;
  }
}

function putBackFreely(received: Received): void {
  received.putBack(new BeanpostError('STOPPED', 'Its taker is gone.'));
}

import { hash } from 'node:crypto';
import type { Clock } from '../clock.js';
import { BeanpostError, handled } from '../errors.js';
import type { FaultAction, FaultPlan, FaultPoint } from './fault-options.js';
import { describeFault } from './fault-text.js';

/** A fault that has been injected. */
export interface Fault {
  readonly point: FaultPoint;
  readonly action: FaultAction;
  /** Resolves when it first fires. Rejects if it is removed, or the app stops, before that. */
  readonly reached: Promise<void>;
  /** How often it has fired. */
  readonly count: number;
  /** How many calls it is pausing now. */
  readonly paused: number;
  /** Lets the calls that it is pausing go on. It can still fire again. */
  release(): void;
  /** Releases it, and it fires no more. */
  remove(): void;
}

export class InjectedFault implements Fault {
  readonly point: FaultPoint;
  readonly action: FaultAction;
  readonly reached: Promise<void>;
  count = 0;
  calls = 0;
  private readonly times: number;
  private readonly pauses = new Set<() => void>();
  private onReached!: () => void;
  private onMissed!: (error: Error) => void;

  constructor(
    readonly plan: FaultPlan,
    private readonly onRemoved: () => void,
  ) {
    this.point = plan.point;
    this.action = plan.action;
    this.times = plan.times ?? (plan.chance === undefined ? 1 : Number.POSITIVE_INFINITY);
    this.reached = new Promise((resolve, reject) => {
      this.onReached = resolve;
      this.onMissed = reject;
    });
    handled(this.reached);
  }

  get paused(): number {
    return this.pauses.size;
  }

  watches(point: FaultPoint, destinations: readonly string[]): boolean {
    const { destination } = this.plan;
    return point === this.point && this.count < this.times && (!destination || destinations.includes(destination));
  }

  /** Counts one call, and returns whether the trigger picks it. */
  picks(): boolean {
    const { nth, chance, seed = 0 } = this.plan;
    if (++this.calls < nth) return false;
    if (chance === undefined) return true;
    return (
      hash('sha256', `${seed} ${this.point} ${this.action} ${this.calls}`, 'buffer').readUInt32BE() < chance * 2 ** 32
    );
  }

  fire(): void {
    this.count++;
    this.onReached();
  }

  pause(clock: Clock): Promise<void> {
    return new Promise((resolve) => {
      const resume = (): void => {
        timer?.cancel();
        this.pauses.delete(resume);
        resolve();
      };
      const { duration } = this.plan;
      const timer = duration === undefined ? undefined : clock.after(duration, resume);
      this.pauses.add(resume);
    });
  }

  release(): void {
    for (const resume of this.pauses) resume();
  }

  remove(): void {
    this.onRemoved();
    this.release();
    const message = `The fault "${describeFault(this.plan)}" ended without having fired. Calls that it saw: ${this.calls}.`;
    this.onMissed(new BeanpostError('STOPPED', message));
  }
}

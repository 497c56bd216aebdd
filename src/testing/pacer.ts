import { formatDuration } from '../core/duration.js';
import { nextTurn, realElapsed, realSleep } from './real-time.js';
import { TestFailure } from './test-failure.js';
import type { ThrownErrors } from './thrown-errors.js';
import type { VirtualClock } from './virtual-clock.js';
import type { Work, Workload } from './workload.js';

/** The longest chain of immediates between two signs of a broker's activity is shorter than this. */
const QUIET_TURNS = 6;
/** Longer than a fault keeps a failed delivery. */
const FAILED_DELIVERY_WAIT = 25;
const POLL = 1;
const ADVICE = 'The clock moves only by app.advance(). If the work is just slow, raise "timeout".';

export interface Pace {
  readonly timeout: number;
  readonly patience: number;
}

/** A call that the test itself is waiting for. */
interface Call {
  readonly label: string;
  readonly awaitsReply: boolean;
  readonly since: number;
  readonly reject: (error: Error) => void;
}

/** Waits for a test app to come to rest, and moves its clock. All its own waits are in real time. */
export class Pacer {
  private activity = 0;
  private failedDeliveries = 0;
  /** The keys of work that has used up its patience, and so is taken to wait for the clock. */
  private stalled = new Set<object>();
  private readonly calls = new Set<Call>();
  private attending: Promise<void> | undefined;
  private advancing: Promise<unknown> = Promise.resolve();
  private advances = 0;
  private lastAdvance = 0;

  constructor(
    readonly clock: VirtualClock,
    private readonly workload: Workload,
    private readonly errors: ThrownErrors,
    private readonly pace: Pace,
  ) {}

  noteActivity(): void {
    this.activity++;
  }

  async settle(timeout: number = this.pace.timeout): Promise<void> {
    const deadline = realElapsed() + timeout;
    while (realElapsed() < deadline) {
      const work = await this.rest(deadline);
      this.throwFailure();
      if (!work || this.workload.startBatches()) continue;
      if (work.length === 0) return;
      await realSleep(POLL);
    }
    throw await this.timedOut('The app did not settle', timeout);
  }

  /** Calls that overlap take turns. */
  async advance(duration: number): Promise<void> {
    const turn = this.advancing.then(() => this.walk(this.clock.elapsed() + Math.ceil(duration)));
    this.advancing = turn.catch(() => {});
    this.advances++;
    try {
      await turn;
    } finally {
      this.advances--;
      this.lastAdvance = realElapsed();
    }
  }

  /** With the clock standing still, a call's own timeout never comes. This rejects it rather than let the test hang. */
  attend<T>(promise: Promise<T>, label: string, awaitsReply: boolean): Promise<T> {
    return new Promise((resolve, reject) => {
      const call: Call = { label, awaitsReply, since: realElapsed(), reject };
      this.calls.add(call);
      promise.finally(() => this.calls.delete(call)).then(resolve, reject);
      this.attending ??= this.watchCalls();
    });
  }

  /** Skips the time that running work would wait. Otherwise the clock keeps real time, since closing may do I/O. */
  async runUntil(stopping: Promise<unknown>, beforeSkipping: () => void): Promise<void> {
    const { clock } = this;
    let hasEnded = false;
    void Promise.allSettled([stopping]).then(() => {
      hasEnded = true;
    });
    while (!hasEnded) {
      const work = await this.rest(realElapsed() + this.pace.timeout);
      if (hasEnded) break;
      if (work?.length !== 0 && Number.isFinite(clock.next)) {
        beforeSkipping();
        clock.stepTowards(clock.next);
      } else {
        await realSleep(POLL);
        clock.stepTowards(clock.elapsed() + POLL);
      }
    }
    await this.attending;
  }

  private async walk(end: number): Promise<void> {
    const { clock, pace } = this;
    for (;;) {
      const work = await this.rest(realElapsed() + pace.timeout + pace.patience);
      this.throwFailure();
      if (!work) throw await this.timedOut('The app did not come to rest for advance()', pace.timeout);
      if (clock.elapsed() >= end) return;
      clock.stepTowards(end);
    }
  }

  /** Resolves to the work that is left once none of it can go on by itself, or to `undefined` at the deadline. */
  private async rest(deadline: number): Promise<Work[] | undefined> {
    let { activity } = this;
    let since = realElapsed();
    while (await this.quiet(deadline)) {
      const work = this.workload.list();
      const keys = work.map(({ key }) => key);
      this.stalled = new Set(keys.filter((key) => this.stalled.has(key)));
      if (work.every(({ key, isWaiting }) => isWaiting || this.stalled.has(key))) return work;
      if (activity !== this.activity) [activity, since] = [this.activity, realElapsed()];
      if (realElapsed() - since < this.pace.patience) await realSleep(POLL);
      else for (const { key, isWaiting } of work) if (!isWaiting) this.stalled.add(key);
      if (realElapsed() > deadline) break;
    }
    return undefined;
  }

  /** Resolves to whether the brokers ran out of things to do before the deadline. */
  private async quiet(deadline: number): Promise<boolean> {
    for (let turns = 0; turns < QUIET_TURNS; turns++) {
      const { activity } = this;
      await nextTurn();
      const { failedDeliveries } = this.workload;
      if (failedDeliveries !== this.failedDeliveries) {
        await realSleep(FAILED_DELIVERY_WAIT);
        this.failedDeliveries = failedDeliveries;
        this.noteActivity();
      }
      if (activity === this.activity && this.clock.next > this.clock.elapsed()) continue;
      if (realElapsed() > deadline) return false;
      turns = -1;
    }
    return true;
  }

  private async watchCalls(): Promise<void> {
    do {
      const isQuiet = await this.quiet(realElapsed() + POLL);
      if (!isQuiet || this.calls.size === 0) continue;
      if (this.advances === 0) await this.helpCalls();
      await realSleep(POLL);
    } while (this.calls.size > 0);
    this.attending = undefined;
  }

  private async helpCalls(): Promise<void> {
    const { timeout } = this.pace;
    const requests = [...this.calls].filter(({ awaitsReply }) => awaitsReply);
    const failure = requests.length > 0 ? this.errors.takeFailure() : undefined;
    if (failure) for (const call of requests) this.reject(call, failure);
    else if (requests.length > 0 && this.workload.startBatches()) return;
    const late = [...this.calls].filter(({ since }) => realElapsed() - Math.max(since, this.lastAdvance) > timeout);
    const overdue = late[0] && (await this.timedOut(`${late[0].label} had no answer`, timeout));
    if (overdue) for (const call of late) this.reject(call, overdue);
  }

  private reject(call: Call, error: Error): void {
    this.calls.delete(call);
    call.reject(error);
  }

  private throwFailure(): void {
    const failure = this.errors.takeFailure();
    if (failure) throw failure;
  }

  private async timedOut(subject: string, timeout: number): Promise<TestFailure> {
    const pending = (await this.workload.describe()) || '\n- Messages that keep causing more messages';
    return new TestFailure(`${subject} in ${formatDuration(timeout)} of real time. Pending:${pending}\n${ADVICE}`);
  }
}

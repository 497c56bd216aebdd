import type { Clock, Timer } from '../../core/clock.js';
import { BeanpostError } from '../../core/errors.js';
import type { Commit } from './commit.js';
import type { Journal } from './journal.js';
import type { Obstacle } from './load.js';
import type { Waiter } from './waiting.js';

/** So that slowing a large transaction never turns into a timeout. */
const LONGEST_PAUSE = 1_000;

/** Lets commits into the journal: at once if they fit, else when there is room, and slowly above a threshold. */
export class Admission {
  private lastTicket = 0;
  private readonly refusers = new Set<(error: unknown) => void>();

  constructor(
    private readonly journal: Journal,
    private readonly clock: Clock,
  ) {}

  /** A commit holds its places only until it is found not to fit, so `prepare` makes it anew for each try. */
  admit(prepare: () => Commit, deadline: number | undefined): Promise<void> {
    const ticket = ++this.lastTicket;
    const commit = prepare();
    const obstacle = commit.obstacle(ticket);
    if (!obstacle) return this.submit(commit);
    commit.cancel();
    if (obstacle.patience === 0) throw obstacle.refusal();
    return this.wait(prepare, ticket, obstacle, deadline);
  }

  close(): void {
    const error = new BeanpostError(
      'NOT_SENT',
      'Not sent: the app stopped while it waited for room. It is safe to send again.',
    );
    for (const refuse of this.refusers) refuse(error);
  }

  /** The messages are stored at once and only the answer is late, so slowing changes no order. */
  private submit(commit: Commit): Promise<void> {
    const pause = Math.min(commit.pause(), LONGEST_PAUSE);
    const written = this.journal.add(commit);
    if (pause === 0) return written;
    const until = this.clock.elapsed() + pause;
    return written.then(() => new Promise((resolve) => this.clock.after(until - this.clock.elapsed(), resolve)));
  }

  private wait(prepare: () => Commit, ticket: number, first: Obstacle, deadline: number | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      let obstacle = first;
      const leave = (): void => {
        waiter.line = undefined;
        timer.cancel();
        this.refusers.delete(refuse);
      };
      const refuse = (error: unknown): void => {
        waiter.line?.advanceSoon();
        leave();
        reject(error);
      };
      const tryAgain = (): void => {
        const commit = prepare();
        const next = commit.obstacle(ticket);
        if (!next) {
          leave();
          resolve(this.submit(commit));
          return;
        }
        commit.cancel();
        if (next.patience === 0) throw next.refusal();
        obstacle = next;
        next.line.join(waiter);
      };
      const waiter: Waiter = {
        ticket,
        line: undefined,
        tryAgain() {
          try {
            tryAgain();
          } catch (error) {
            refuse(error);
          }
        },
      };
      const left = (deadline ?? Number.POSITIVE_INFINITY) - this.clock.elapsed();
      const timer: Timer = this.clock.after(Math.min(first.patience, left), () => refuse(obstacle.refusal()));
      this.refusers.add(refuse);
      first.line.join(waiter);
    });
  }
}

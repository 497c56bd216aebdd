import type { Clock, Timer } from '../../core/clock.js';
import { BeanpostError, hasCode } from '../../core/errors.js';
import type { Outgoing } from '../provider.js';
import type { Commit } from './commit.js';
import type { Journal } from './journal.js';
import type { Obstacle } from './load.js';
import type { Waiter } from './waiting.js';

/** So that slowing a large transaction never turns into a timeout. */
const LONGEST_PAUSE = 1_000;

type Sends = readonly Outgoing[];

/** A commit holds its places only until it is found not to fit, so it is made anew for each try. */
type Prepare = (sends: Sends) => Commit;

/** Lets commits into the journal: at once if they fit, else when there is room, and slowly above a threshold. */
export class Admission {
  private lastTicket = 0;
  private isClosed = false;
  /** Each ends a wait or a pause. */
  private readonly closers = new Set<() => void>();

  constructor(
    private readonly journal: Journal,
    private readonly clock: Clock,
    /** Never rejects. */
    private readonly withoutRepeats: (sends: Sends) => Promise<Sends>,
  ) {}

  admit(sends: Sends, prepare: Prepare, deadline: number | undefined): Promise<void> {
    try {
      const ticket = ++this.lastTicket;
      const commit = prepare(sends);
      const obstacle = commit.obstacle(ticket);
      if (!obstacle) return this.submit(commit);
      commit.cancel();
      if (obstacle.patience === 0) throw obstacle.refusal();
      if (this.isClosed) throw stopped();
      return this.wait(sends, prepare, ticket, obstacle, deadline);
    } catch (error) {
      return this.refuse(error, sends, prepare);
    }
  }

  close(): void {
    this.isClosed = true;
    for (const close of this.closers) close();
  }

  /** A repeat needs no room and no place in its unit of work, and a refusal would tell its sender that it is not stored. */
  private async refuse(error: unknown, sends: Sends, prepare: Prepare): Promise<void> {
    if (!hasCode(error, 'QUOTA_EXCEEDED') && !hasCode(error, 'BAD_SEQUENCE')) throw error;
    const rest = await this.withoutRepeats(sends);
    if (rest.length === sends.length) throw error;
    return this.admit(rest, prepare, this.clock.elapsed());
  }

  /** The messages are stored at once and only the answer is late, so slowing changes no order. */
  private submit(commit: Commit): Promise<void> {
    const pause = Math.min(commit.pause(), LONGEST_PAUSE);
    const written = this.journal.add(commit);
    if (pause === 0 || this.isClosed) return written;
    return new Promise((resolve) => {
      const end = (): void => {
        timer.cancel();
        this.closers.delete(end);
        resolve(written);
      };
      const timer: Timer = this.clock.after(pause, end);
      this.closers.add(end);
    });
  }

  private wait(
    given: Sends,
    prepare: Prepare,
    ticket: number,
    first: Obstacle,
    deadline: number | undefined,
  ): Promise<void> {
    return new Promise((resolve) => {
      let sends = given;
      let obstacle = first;
      const end = (outcome: Promise<void>): void => {
        waiter.line?.advanceSoon();
        waiter.line = undefined;
        timer.cancel();
        this.closers.delete(close);
        resolve(outcome);
      };
      const refuse = (error: unknown): void => end(this.refuse(error, sends, prepare));
      const close = (): void => refuse(stopped());
      const tryAgain = (): void => {
        try {
          const commit = prepare(sends);
          const next = commit.obstacle(ticket);
          if (next) {
            commit.cancel();
            if (next.patience === 0) throw next.refusal();
            obstacle = next;
            next.line.join(waiter);
          } else end(this.submit(commit));
        } catch (error) {
          refuse(error);
        }
      };
      const waiter: Waiter = { ticket, line: undefined, tryAgain };
      const left = (deadline ?? Number.POSITIVE_INFINITY) - this.clock.elapsed();
      const timer: Timer = this.clock.after(Math.min(first.patience, left), () => refuse(obstacle.refusal()));
      this.closers.add(close);
      first.line.join(waiter);
      void this.withoutRepeats(sends).then((rest) => {
        if (!waiter.line || rest.length === sends.length) return;
        sends = rest;
        tryAgain();
      });
    });
  }
}

function stopped(): BeanpostError {
  return new BeanpostError('NOT_SENT', 'Not sent: the app stopped while it waited for room. It is safe to send again.');
}

import type { Logger } from 'pino';
import type { Clock } from './clock.js';
import { describeError, type ErrorDetails, kindOfError } from './failure.js';

/** Something that whoever is on call should hear of. */
export interface Alert {
  /** A message will be retried, or has failed for good; a bean's breaker has suspended or resumed delivery. */
  readonly type: 'retry' | 'parked' | 'suspended' | 'resumed';
  readonly message: string;
  readonly destination: string;
  readonly bean?: string | undefined;
  /** Of the latest message that it happened to. */
  readonly messageId?: string | undefined;
  readonly error?: ErrorDetails | undefined;
  /** How often it has happened since the last alert of its kind, this time included. */
  readonly count: number;
}

export interface Occurrence extends Omit<Alert, 'count'> {
  readonly log: Logger;
  readonly level: 'info' | 'warn' | 'error';
  /** Further fields for the log line. */
  readonly details?: object | undefined;
}

interface Kind {
  lastTold: number;
  untold: number;
  latest: Occurrence;
}

const QUIET_TIME = 30 * 60 * 1000;
/** Past this many, errors are told apart only by where they happen. */
const MOST_KINDS = 1_000;

/** Tells the log and the user's hook of each kind of trouble at once, and then at most every 30 minutes. */
export class Alerts {
  private readonly kinds = new Map<string, Kind>();

  constructor(
    private readonly clock: Clock,
    private readonly hook: ((alert: Alert) => unknown) | undefined,
  ) {}

  raise(occurrence: Occurrence): void {
    const now = this.clock.elapsed();
    const key = this.keyOf(occurrence, now);
    const kind = this.kinds.get(key) ?? { lastTold: Number.NEGATIVE_INFINITY, untold: 0, latest: occurrence };
    kind.untold++;
    kind.latest = occurrence;
    if (now - kind.lastTold < QUIET_TIME) {
      writeLine(occurrence, 'debug', undefined);
      return;
    }
    // Kept in the order they were told, so that the first is the one to forget.
    this.kinds.delete(key);
    this.kinds.set(key, kind);
    this.tell(kind, now);
    // Whoever has heard of a suspension must hear of its end.
    const end = occurrence.type === 'suspended' && this.kinds.get(placeOf({ ...occurrence, type: 'resumed' }));
    if (end) end.lastTold = Number.NEGATIVE_INFINITY;
  }

  /** Logs the counts that nobody has been told yet. */
  close(): void {
    for (const { latest, untold } of this.kinds.values()) if (untold > 0) writeLine(latest, latest.level, untold);
    this.kinds.clear();
  }

  private keyOf(occurrence: Occurrence, now: number): string {
    const { error } = occurrence;
    const place = placeOf(occurrence);
    const key = error ? `${place}\n${kindOfError(error)}` : place;
    if (this.kinds.size < MOST_KINDS || this.kinds.has(key)) return key;
    const [oldestKey, oldest] = this.kinds.entries().next().value as [string, Kind];
    if (now - oldest.lastTold < QUIET_TIME) return place;
    if (oldest.untold > 0) writeLine(oldest.latest, oldest.latest.level, oldest.untold);
    this.kinds.delete(oldestKey);
    return key;
  }

  private tell(kind: Kind, now: number): void {
    const { log, level, details: _, ...alert } = kind.latest;
    const count = kind.untold;
    kind.lastTold = now;
    kind.untold = 0;
    writeLine(kind.latest, level, count);
    const { hook } = this;
    if (!hook) return;
    // By a timer, so that the hook runs outside any transaction.
    this.clock.after(0, async () => {
      try {
        await hook({ ...alert, count });
      } catch (error) {
        log.error({ error: describeError(error) }, 'onAlert failed');
      }
    });
  }
}

function placeOf({ type, bean, destination }: Occurrence): string {
  return `${type}\n${bean}\n${destination}`;
}

function writeLine(occurrence: Occurrence, level: Occurrence['level'] | 'debug', count: number | undefined): void {
  const { log, messageId, error, details, message } = occurrence;
  log[level]({ messageId, error, ...details, count }, message);
}

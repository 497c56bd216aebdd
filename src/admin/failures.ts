import { hash } from 'node:crypto';
import { type ErrorDetails, type Failure, type FailureReason, kindOfError } from '../core/failure.js';
import type { Delivery } from '../provider/provider.js';

/** Parked messages that failed in one place, by errors that differ at most in an id, a number or a quoted value. */
export interface FailureGroup {
  /** Selects these messages in `browse`, `replay`, `move` and `purge`. */
  readonly cause: string;
  readonly reason: FailureReason;
  readonly origin: string;
  /** Of the latest. */
  readonly error: ErrorDetails;
  readonly count: number;
  /** When the first and the last were parked, in milliseconds since the epoch. */
  readonly first: number;
  readonly last: number;
}

export interface FailureReport {
  /** The largest first. */
  readonly groups: FailureGroup[];
  /** The oldest messages are looked at, up to 10,000 or 256 MiB. */
  readonly examined: number;
}

const MOST_MESSAGES = 10_000;
const MOST_BYTES = 256 * 1024 * 1024;

export function causeOf({ origin, reason, error }: Failure): string {
  return hash('sha256', `${origin}\n${reason}\n${kindOfError(error)}`, 'hex').slice(0, 12);
}

export async function groupFailures(pages: AsyncIterable<readonly Delivery[]>): Promise<FailureReport> {
  const groups = new Map<string, FailureGroup>();
  let examined = 0;
  let bytes = 0;
  for await (const page of pages) {
    for (const { envelope } of page.slice(0, MOST_MESSAGES - examined)) {
      examined++;
      bytes += envelope.payload.length;
      if (!envelope.failure) continue;
      const { reason, origin, error, timestamp } = envelope.failure;
      const cause = causeOf(envelope.failure);
      const { count = 0, first = timestamp } = groups.get(cause) ?? {};
      groups.set(cause, { cause, reason, origin, error, count: count + 1, first, last: timestamp });
    }
    if (examined >= MOST_MESSAGES || bytes >= MOST_BYTES) break;
  }
  return { groups: [...groups.values()].sort((a, b) => b.count - a.count), examined };
}

import type { DestinationStatus } from '../../../admin/overview.js';
import type { Place } from '../../../session/link.js';

export interface Reading {
  readonly waiting: number;
  readonly pending: number;
  readonly parked: number;
  readonly in: number;
  readonly out: number;
}

export interface Sample {
  readonly time: number;
  readonly all: Reading;
  /** By `keyOf`. */
  readonly each: ReadonlyMap<string, Reading>;
}

const KEPT = 5 * 60_000;

export function keyOf({ provider, name }: Place): string {
  return `${provider}\n${name}`;
}

export function withSample(history: readonly Sample[], destinations: readonly DestinationStatus[]): Sample[] {
  const time = Date.now();
  const all = { waiting: 0, pending: 0, parked: 0, in: 0, out: 0 };
  const each = new Map<string, Reading>();
  for (const destination of destinations) {
    const { current, pending, rates, kind, isParking } = destination;
    each.set(keyOf(destination), { waiting: current, pending, parked: 0, ...rates });
    // A topic's figures are its subscriptions' over again.
    if (kind === 'topic') continue;
    if (isParking) {
      all.parked += current;
      continue;
    }
    all.waiting += current;
    all.pending += pending;
    all.in += rates.in;
    all.out += rates.out;
  }
  return [...history.filter((sample) => sample.time > time - KEPT && sample.time < time), { time, all, each }];
}

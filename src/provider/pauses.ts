import { type Spec, settingsOf } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';

/**
 * - `production`: new sends are refused. Work in flight still lands.
 * - `insertion`: the same, and what lands stays invisible until it is resumed.
 * - `consumption`: nothing is delivered.
 * - `outage`: as `production`, set and lifted by a bean's breaker.
 */
export const PAUSES = ['production', 'insertion', 'consumption', 'outage'] as const;
export type Pause = (typeof PAUSES)[number];

export type PauseTable = ReadonlyMap<string, readonly Pause[]>;

export interface PauseChange {
  readonly name: string;
  readonly pauses: readonly Pause[];
  readonly isOn: boolean;
}

export function withChange(before: PauseTable, { name, pauses, isOn }: PauseChange): PauseTable {
  const table = new Map(before);
  const now = PAUSES.filter((pause) => (pauses.includes(pause) ? isOn : before.get(name)?.includes(pause)));
  if (now.length > 0) table.set(name, now);
  else table.delete(name);
  return table;
}

const NONE: readonly Pause[] = [];

/** What is paused on one broker. The provider keeps it, and holds back deliveries; senders look here before they send. */
export class Pauses {
  table: PauseTable = new Map();
  private readonly watchers = new Set<() => void>();

  /** `store` durably applies a change to the broker's latest table, and then has `replace` called in every process. */
  constructor(private readonly store: (change: PauseChange) => Promise<void>) {}

  of(name: string): readonly Pause[] {
    return this.table.get(name) ?? NONE;
  }

  /** A topic's pauses hold for its subscriptions too. */
  holds(spec: Spec, pause: Pause): boolean {
    return (
      this.table.size > 0 && (this.of(spec.name).includes(pause) || this.of(settingsOf(spec).name).includes(pause))
    );
  }

  refusesSendsTo(name: string): boolean {
    return this.table.size > 0 && this.of(name).some((pause) => pause !== 'consumption');
  }

  refusal(name: string): BeanpostError {
    const why = this.of(name).includes('outage')
      ? 'until its bean recovers from an outage'
      : 'until an operator resumes it';
    return new BeanpostError('PAUSED', `"${name}" takes no new messages ${why}. Nothing was sent.`);
  }

  set(name: string, pauses: readonly Pause[], isOn: boolean): Promise<void> {
    return this.store({ name, pauses, isOn });
  }

  replace(table: PauseTable): void {
    this.table = table;
    for (const watcher of [...this.watchers]) watcher();
  }

  /** Returns the function that ends the watch. */
  watch(onChange: () => void): () => void {
    this.watchers.add(onChange);
    return () => void this.watchers.delete(onChange);
  }
}

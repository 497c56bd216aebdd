import { payloadSize } from '../../core/message.js';
import type { Row, RowSummary } from './store.js';

export type EntryState =
  /** Its write has not ended. */
  | 'arriving'
  /** Not yet due. */
  | 'delayed'
  /** Due, but behind another message of its unit of order. */
  | 'blocked'
  | 'ready'
  /** With a consumer, or being moved. */
  | 'out'
  | 'gone';

export interface UnitLink {
  readonly name: string;
  previous: Entry | undefined;
  next: Entry | undefined;
}

/** A message in the index. A large backlog is mostly these, so every field must earn its 8 bytes. */
export class Entry {
  readonly seq: number;
  readonly priority: number;
  readonly size: number;
  state: EntryState = 'arriving';
  /** Always there for a message that is not stored; otherwise only while it is in its queue's window. */
  row: Row | undefined = undefined;
  interrupted = false;
  unit: UnitLink | undefined = undefined;
  /** Its values for the queue's sort keys, worked out only while the queue has consumers. */
  sortValues: readonly unknown[] | undefined = undefined;
  /** The texts of the selectors that it is known to match. */
  matches: string[] | undefined = undefined;

  constructor(
    summary: RowSummary,
    readonly stored: boolean,
  ) {
    this.seq = summary.seq;
    this.priority = summary.priority;
    this.size = summary.size;
  }
}

export function summarize({ seq, queue, envelope, due, claimed }: Row): RowSummary {
  const { priority, expiration, unitOfOrder: unit } = envelope;
  return { seq, queue, priority, size: payloadSize(envelope.payload), due, expiration, unit, claimed };
}

export function isReady(entry: Entry): boolean {
  return entry.state === 'ready';
}

export function isWaiting(entry: Entry): boolean {
  return entry.state === 'ready' || entry.state === 'blocked' || entry.state === 'delayed';
}

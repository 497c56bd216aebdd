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

/** What only a sorted queue or one with selective consumers knows of a message. */
export interface Traits {
  /** Its values for the queue's sort keys, worked out only while the queue has consumers. */
  sortValues: readonly unknown[] | undefined;
  /** The texts of the selectors that it is known to match. */
  matches: readonly string[];
}

const PRIORITY_BITS = 0b1111;
const STORED = 0b1_0000;
const INTERRUPTED = 0b10_0000;

/** A message in the index. A large backlog is mostly these, so every field must earn its 8 bytes. */
export class Entry {
  readonly seq: number;
  readonly size: number;
  state: EntryState = 'arriving';
  /** Always there for a message that is not stored; otherwise only while it is in its queue's window. */
  row: Row | undefined = undefined;
  unit: UnitLink | undefined = undefined;
  traits: Traits | undefined = undefined;
  private bits: number;

  constructor(summary: RowSummary, stored: boolean) {
    this.seq = summary.seq;
    this.size = summary.size;
    this.bits = (summary.priority & PRIORITY_BITS) | (stored ? STORED : 0);
  }

  get priority(): number {
    return this.bits & PRIORITY_BITS;
  }

  get stored(): boolean {
    return (this.bits & STORED) !== 0;
  }

  get interrupted(): boolean {
    return (this.bits & INTERRUPTED) !== 0;
  }

  set interrupted(value: boolean) {
    this.bits = value ? this.bits | INTERRUPTED : this.bits & ~INTERRUPTED;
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

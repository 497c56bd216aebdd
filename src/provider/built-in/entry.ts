import { payloadSize } from '../../core/message.js';
import type { Selector } from '../../selector/selector.js';
import type { Row, RowSummary } from './store.js';

export type EntryState =
  /** Its write has not ended. */
  | 'arriving'
  /** Not yet due. */
  | 'delayed'
  /** Waiting for the other parts of its unit of work. */
  | 'held'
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

/** What an entry knows of a lane. */
export interface Selection {
  readonly selector: Selector | undefined;
  readonly isOpen: boolean;
  add(entry: Entry): void;
}

/** What only a sorted queue or one with selective consumers knows of a message. */
export interface Traits {
  /** Its values for the queue's sort keys, worked out only while the queue has consumers. */
  sortValues: readonly unknown[] | undefined;
  /** The selective lanes that it belongs in. Some may have closed. */
  lanes: readonly Selection[];
}

const PRIORITY_BITS = 0b1111;
const STORED = 0b1_0000;
const INTERRUPTED = 0b10_0000;
const PART = 0b100_0000;
const FAILED = 0b1000_0000;
const IN_WINDOW = 0b1_0000_0000;
const WEIGHT_SHIFT = 9;
/** Keeps `bits` a small integer. */
const MOST_UNITS = 2 ** 22 - 1;
const WEIGHT_UNIT = 64;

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

  constructor(summary: RowSummary, stored: boolean, weight: number) {
    this.seq = summary.seq;
    this.size = summary.size;
    this.bits = (summary.priority & PRIORITY_BITS) | (stored ? STORED : 0) | (summary.held ? PART : 0);
    this.gain(weight);
  }

  /** Roughly the memory that it takes. */
  get weight(): number {
    return (this.bits >>> WEIGHT_SHIFT) * WEIGHT_UNIT;
  }

  get isPart(): boolean {
    return (this.bits & PART) !== 0;
  }

  /** Whether its weight includes its first error. */
  get hasFailed(): boolean {
    return (this.bits & FAILED) !== 0;
  }

  noteFailure(weight: number): void {
    this.bits |= FAILED;
    this.gain(weight);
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

  get isInWindow(): boolean {
    return (this.bits & IN_WINDOW) !== 0;
  }

  set isInWindow(value: boolean) {
    this.bits = value ? this.bits | IN_WINDOW : this.bits & ~IN_WINDOW;
  }

  private gain(weight: number): void {
    this.bits += Math.min(Math.ceil(weight / WEIGHT_UNIT), MOST_UNITS - (this.bits >>> WEIGHT_SHIFT)) << WEIGHT_SHIFT;
  }
}

export function summarize({ seq, queue, envelope, due, claimed, held }: Row): RowSummary {
  const { priority, expiration, unitOfOrder: unit } = envelope;
  return { seq, queue, priority, size: payloadSize(envelope.payload), due, expiration, unit, claimed, held };
}

export function isReady(entry: Entry): boolean {
  return entry.state === 'ready';
}

export function isCurrent(entry: Entry): boolean {
  return entry.state === 'ready' || entry.state === 'blocked';
}

export function isWaiting(entry: Entry): boolean {
  return isCurrent(entry) || entry.state === 'delayed' || entry.state === 'held';
}

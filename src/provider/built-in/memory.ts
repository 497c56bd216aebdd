import type { ErrorDetails } from '../../core/failure.js';
import type { Envelope } from '../../core/message.js';
import { type PropertyValue, propertySize } from '../../core/properties.js';
import { Entry } from './entry.js';
import type { Load } from './load.js';
import type { RowSummary } from './store.js';

/* What V8 takes for each, in bytes, with room for the slack of the lists that hold them. */
const ENTRY = 128;
const UNIT = 128;
const APPOINTMENT = 64;
const PART = 384;
const ENVELOPE = 512;
const ERROR = 128;

const SHORT_MESSAGE = 100;

/** Weighs messages, and decides when those that need no storing are paged to the store. */
export class Memory {
  /** The bytes of bodies in all windows together. */
  windows = 0;
  /** The weight of the entries that are not stored. */
  private resident = 0;

  constructor(
    private readonly budget: number,
    /** Whether the store holds its rows outside this process's memory. */
    private readonly canPage: boolean,
    private readonly brokerLoad: Load,
  ) {}

  mustPage(size: number): boolean {
    return this.canPage && this.resident + size > this.budget;
  }

  /** `envelope` is at hand for all but a restored message. */
  createEntry(summary: RowSummary, stored: boolean, envelope?: Envelope): Entry {
    const { unit, due, expiration, held } = summary;
    let weight = ENTRY + (unit === undefined ? 0 : UNIT + unit.length * 2) + (held ? PART + held.id.length * 2 : 0);
    if (due !== undefined) weight += APPOINTMENT;
    if (expiration !== undefined) weight += APPOINTMENT;
    if (this.holdsWhole(stored)) weight += envelope ? footprintOf(envelope) : ENVELOPE + summary.size;
    const entry = new Entry(summary, stored, weight);
    if (!stored) this.resident += entry.weight;
    return entry;
  }

  /** For a message that comes back with its first error. Returns the weight that it gains. */
  weighError(entry: Entry, error: ErrorDetails): number {
    if (entry.hasFailed || !this.holdsWhole(entry.stored)) return 0;
    const before = entry.weight;
    entry.noteFailure(sizeOf(error));
    if (!entry.stored) this.resident += entry.weight - before;
    return entry.weight - before;
  }

  /** A failure cannot be refused, and can be ten times its message, so in a full heap it keeps only its beginning. */
  fit(envelope: Envelope, stored: boolean): Envelope {
    const { firstError, failure } = envelope;
    if (!(firstError ?? failure) || !this.holdsWhole(stored) || !this.brokerLoad.isOutOfMemory) return envelope;
    return {
      ...envelope,
      firstError: firstError && shorten(firstError),
      failure: failure && { ...failure, error: shorten(failure.error), firstError: undefined },
    };
  }

  release(entry: Entry): void {
    if (!entry.stored) this.resident -= entry.weight;
  }

  private holdsWhole(stored: boolean): boolean {
    return !stored || !this.canPage;
  }
}

function footprintOf({ payload, properties, failure }: Envelope): number {
  let size = ENVELOPE + payload.length * (typeof payload === 'string' ? 2 : 1);
  if (failure) size += sizeOf(failure.error) + (failure.firstError ? sizeOf(failure.firstError) : 0);
  for (const name in properties) size += propertySize(name, properties[name] as PropertyValue) * 2;
  return size;
}

function sizeOf({ message, stack = '' }: ErrorDetails): number {
  return ERROR + (message.length + stack.length) * 2;
}

function shorten({ name, message, code }: ErrorDetails): ErrorDetails {
  // A slice would keep the whole text alive.
  return { name, code, message: Buffer.from(message.slice(0, SHORT_MESSAGE)).toString() };
}

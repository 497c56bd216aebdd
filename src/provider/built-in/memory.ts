import { getHeapStatistics } from 'node:v8';
import type { Envelope } from '../../core/message.js';
import { type PropertyValue, propertySize } from '../../core/properties.js';
import { Entry } from './entry.js';
import type { RowSummary } from './store.js';

/* What V8 takes for each, in bytes, with room for the slack of the lists that hold them. */
const ENTRY = 128;
const UNIT = 128;
const APPOINTMENT = 64;
const PART = 384;
const ENVELOPE = 512;
const FAILURE = 8192;

export function heapLimit(): number {
  return getHeapStatistics().heap_size_limit;
}

/** Weighs messages, and decides when those that need no storing are paged to the store. */
export class Memory {
  /** The weight of the entries that are not stored. */
  private resident = 0;

  constructor(
    private readonly budget: number,
    /** Whether the store holds its rows outside this process's memory. */
    private readonly canPage: boolean,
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
    if (!stored || !this.canPage) weight += envelope ? footprintOf(envelope) : ENVELOPE + summary.size;
    const entry = new Entry(summary, stored, weight);
    if (!stored) this.resident += entry.weight;
    return entry;
  }

  release(entry: Entry): void {
    if (!entry.stored) this.resident -= entry.weight;
  }
}

function footprintOf({ payload, properties, failure }: Envelope): number {
  let size = ENVELOPE + payload.length * (typeof payload === 'string' ? 2 : 1) + (failure ? FAILURE : 0);
  for (const name in properties) size += propertySize(name, properties[name] as PropertyValue) * 2;
  return size;
}

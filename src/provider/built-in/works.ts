import { PARTS_TYPE, packParts } from '../../core/body/parts.js';
import { BeanpostError } from '../../core/errors.js';
import { LIMITS } from '../../core/limits.js';
import { createEnvelope, type Envelope } from '../../core/message.js';
import { type PropertyValue, propertySize } from '../../core/properties.js';
import { RecentMap } from '../../core/recent-map.js';
import type { Outgoing } from '../provider.js';
import type { Entry } from './entry.js';
import { HEAP } from './heap.js';
import type { HeldPart, Row } from './store.js';

const NAMES_REMEMBERED = 50_000;
/** A unit is gathered in memory. One too large for that would end the process again at every start. */
const LARGEST_UNIT = Math.min(LIMITS.bodySize, Math.floor(HEAP / 16));
const HEADERS = 256;

/** A unit of work that is not yet one message. */
class Work {
  readonly entries = new Set<Entry>();
  /** By sequence number. A part that was sent again with its id stands twice, until the store has dropped the repeat. */
  readonly places = new Map<number, { readonly part: HeldPart; count: number }>();
  end: number | undefined;
  /** Those of its entries that are stored and waiting. */
  held = 0;
  bytes = 0;

  constructor(readonly deadline: number) {}

  get isComplete(): boolean {
    return this.places.size === this.end && this.held === this.entries.size;
  }

  /** Why the part cannot belong to it, if it cannot. */
  faultOf({ sequence, last, id, headerSize = 0 }: HeldPart, size: number): string | undefined {
    const taken = this.places.get(sequence);
    if (taken) return taken.part.id === id ? undefined : 'that number has been sent already';
    if (this.end !== undefined && (last || sequence > this.end)) return `part ${this.end} was marked as the last`;
    const higher = last ? [...this.places.keys()].find((other) => other > sequence) : undefined;
    if (higher !== undefined) return `it is marked as the last, and part ${higher} has been sent already`;
    return this.bytes + size + headerSize > LARGEST_UNIT
      ? `the parts together are over ${LARGEST_UNIT} bytes`
      : undefined;
  }
}

/** The units of work of one queue, from their first part until they are complete. */
export class Works {
  private readonly open = new Map<string, Work>();
  private readonly parts = new Map<Entry, HeldPart>();
  private readonly completed = new RecentMap<string, true>(NAMES_REMEMBERED);

  constructor(
    private readonly owner: string,
    private readonly onComplete: (entries: Entry[]) => void,
  ) {}

  /** Throws if the part does not fit its unit. Returns when the unit expires, if it has begun. */
  check(part: HeldPart, size: number, { role }: Outgoing): number | undefined {
    const work = this.open.get(part.name);
    const isLate = this.completed.get(part.name) && role !== 'move'; // An operator may replay what they like.
    const fault = isLate ? 'the unit is complete already' : (faultOfNumber(part) ?? work?.faultOf(part, size));
    if (fault === undefined) return work?.deadline;
    const subject = `part ${part.sequence} of unit of work ${JSON.stringify(part.name)}`;
    throw new BeanpostError('BAD_SEQUENCE', `${this.owner}: ${subject} was refused, since ${fault}.`);
  }

  join(entry: Entry, part: HeldPart, deadline: number): void {
    const work = this.open.get(part.name) ?? new Work(deadline);
    const place = work.places.get(part.sequence) ?? { part, count: 0 };
    this.open.set(part.name, work);
    this.parts.set(entry, part);
    work.places.set(part.sequence, place);
    work.entries.add(entry);
    work.bytes += entry.size + (part.headerSize ?? 0);
    if (place.count++ === 0 && part.last) work.end = part.sequence;
  }

  noteHeld(entry: Entry, change: 1 | -1): void {
    const { name } = this.parts.get(entry) as HeldPart;
    (this.open.get(name) as Work).held += change;
    if (change > 0) this.finishIfComplete(name);
  }

  leave(entry: Entry): void {
    const { name, sequence, headerSize = 0 } = this.parts.get(entry) as HeldPart;
    const work = this.open.get(name) as Work;
    const place = work.places.get(sequence) as { count: number };
    this.parts.delete(entry);
    work.entries.delete(entry);
    work.bytes -= entry.size + headerSize;
    if (--place.count === 0) {
      work.places.delete(sequence);
      if (work.end === sequence) work.end = undefined;
    }
    if (work.entries.size === 0) this.open.delete(name);
    else this.finishIfComplete(name);
  }

  private finishIfComplete(name: string): void {
    const work = this.open.get(name) as Work;
    if (!work.isComplete) return;
    this.completed.set(name, true);
    this.onComplete([...work.entries]);
  }
}

/** Another program's part may have any number. */
function faultOfNumber({ sequence }: HeldPart): string | undefined {
  return sequence >= 1 && sequence <= LIMITS.workParts ? undefined : `parts are numbered 1 to ${LIMITS.workParts}`;
}

/** `undefined` for a message that is whole. */
export function partOf({ unitOfWork, id, contentType, properties }: Envelope): HeldPart | undefined {
  if (!unitOfWork || contentType === PARTS_TYPE) return undefined;
  let headerSize = HEADERS;
  for (const name in properties) headerSize += propertySize(name, properties[name] as PropertyValue);
  return { ...unitOfWork, id, headerSize };
}

/** The one message that a complete unit becomes. It has the headers of the last part. */
export function gather(rows: readonly Row[]): Envelope {
  const parts: Envelope[] = [];
  for (const { held, envelope } of rows) parts[(held as HeldPart).sequence - 1] ??= envelope;
  const last = parts.at(-1) as Envelope;
  const persistent = parts.some((part) => part.persistent);
  return createEnvelope(last.id, last.timestamp, packParts(parts), { ...last, persistent });
}

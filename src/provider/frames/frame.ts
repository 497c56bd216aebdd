import { type Payload, payloadSize } from '../../core/message.js';

/*
 * A frame is the length of its table in four bytes, the table, and then blobs. The table is JSON: a list of items, each a
 * list of cells. Bodies and whatever else can be long are blobs, for which a cell holds only the length in bytes,
 * with its bits inverted for text.
 */

export type Cell = string | number | boolean | null;

const MiB = 1024 * 1024;
/** A frame is sent once it has either. */
const FULL_ITEMS = 1024;
const FULL_BYTES = MiB;
const LARGEST_TABLE = 4 * MiB;
/** Of a client's. Parsing takes many times the memory of the text. */
export const LARGEST_JSON: number = 4 * MiB;
/** What a frame may hold beside its largest body. */
export const FRAME_OVERHEAD: number = 16 * MiB;

/** The other side has broken the protocol, so nothing more that it says can be read. */
export class MalformedFrame extends Error {}

export class FrameWriter {
  private items: Cell[][] = [];
  private blobs: Payload[] = [];
  private bytes = 0;

  get isEmpty(): boolean {
    return this.items.length === 0;
  }

  get isFull(): boolean {
    return this.items.length >= FULL_ITEMS || this.bytes >= FULL_BYTES;
  }

  /** Returns its cell, which must be in the next item. */
  blob(payload: Payload): number {
    const size = payloadSize(payload);
    this.blobs.push(payload);
    this.bytes += size;
    return typeof payload === 'string' ? ~size : size;
  }

  json(value: unknown): number | null {
    return value === undefined ? null : this.blob(JSON.stringify(value));
  }

  add(item: Cell[]): void {
    this.items.push(item);
  }

  /** Leaves it empty. */
  finish(): Buffer {
    const table = JSON.stringify(this.items);
    const tableSize = Buffer.byteLength(table);
    const frame = Buffer.allocUnsafe(4 + tableSize + this.bytes);
    let at = frame.writeUInt32BE(tableSize);
    at += frame.write(table, at);
    for (const blob of this.blobs) {
      if (typeof blob === 'string') at += frame.write(blob, at);
      else {
        frame.set(blob, at);
        at += blob.length;
      }
    }
    this.items = [];
    this.blobs = [];
    this.bytes = 0;
    return frame;
  }
}

/** Reads cells in order. It trusts nothing, and throws only `MalformedFrame`. */
export class FrameReader {
  /** How far the blobs have been read. */
  offset: number;
  private readonly blobsStart: number;
  private readonly items: unknown[];
  private itemIndex = 0;
  private item: unknown[] = [];
  private cellIndex = 0;

  constructor(
    private readonly bytes: Buffer,
    private readonly largestJson: number = LARGEST_JSON,
  ) {
    const tableSize = bytes.length < 4 ? Number.POSITIVE_INFINITY : bytes.readUInt32BE();
    if (tableSize > Math.min(LARGEST_TABLE, bytes.length - 4)) throw new MalformedFrame('its table has a bad length');
    this.offset = 4 + tableSize;
    this.blobsStart = this.offset;
    const items = parseJson(bytes.toString('utf8', 4, this.offset));
    if (!Array.isArray(items) || items.length > FULL_ITEMS) throw new MalformedFrame('its table is not a short list');
    this.items = items;
  }

  /** The kind of the next item, or `undefined` after the last. */
  next(): number | undefined {
    if (this.cellIndex < this.item.length) throw new MalformedFrame('an item has too many cells');
    if (this.itemIndex === this.items.length) {
      if (this.offset < this.bytes.length) throw new MalformedFrame('it has bytes that no item uses');
      return undefined;
    }
    if (this.offset - this.blobsStart >= FULL_BYTES) throw new MalformedFrame('it goes on after it is full');
    const item = this.items[this.itemIndex++];
    if (!Array.isArray(item)) throw new MalformedFrame('an item is not a list');
    this.item = item;
    this.cellIndex = 0;
    return this.count();
  }

  /** A whole number of 0 or more. */
  count(): number {
    const cell = this.item[this.cellIndex++];
    if (Number.isSafeInteger(cell) && (cell as number) >= 0) return cell as number;
    throw new MalformedFrame('a cell is not a count');
  }

  number(): number {
    const cell = this.item[this.cellIndex++];
    if (Number.isFinite(cell)) return cell as number;
    throw new MalformedFrame('a cell is not a number');
  }

  text(): string {
    const cell = this.item[this.cellIndex++];
    if (typeof cell === 'string') return cell;
    throw new MalformedFrame('a cell is not text');
  }

  /** Skips a cell that is `null`. */
  isAbsent(): boolean {
    if (this.item[this.cellIndex] !== null) return false;
    this.cellIndex++;
    return true;
  }

  /** A copy, so that a small message does not keep its whole frame in memory. */
  blob(largest: number = Number.POSITIVE_INFINITY): Payload {
    const cell = this.number();
    const start = this.offset;
    const size = cell < 0 ? -1 - cell : cell;
    if (!Number.isInteger(size) || size > Math.min(largest, this.bytes.length - start))
      throw new MalformedFrame('a blob has a bad length');
    this.offset += size;
    if (cell < 0) return this.bytes.toString('utf8', start, this.offset);
    return new Uint8Array(this.bytes.subarray(start, this.offset));
  }

  jsonText(): string {
    const text = this.blob(this.largestJson);
    if (typeof text === 'string') return text;
    throw new MalformedFrame('JSON is not sent as text');
  }

  json(): unknown {
    return this.isAbsent() ? undefined : parseJson(this.jsonText());
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new MalformedFrame('it has text that is not JSON');
  }
}

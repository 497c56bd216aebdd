import type { Cells } from '../columns.js';

const TYPE_IDS = { float8: 701, text: 25, bytea: 17 } as const;
const HEADER_BYTES = 20;

export type ArrayType = keyof typeof TYPE_IDS;

/** An array in PostgreSQL's binary form, which the server takes with no parsing, and which needs no quoting. */
export function binaryArray(type: ArrayType, given: Cells): Buffer {
  const items = type === 'text' ? given.map((item) => (typeof item === 'string' ? storedText(item) : item)) : given;
  const buffer = Buffer.allocUnsafe(items.reduce((sum: number, item) => sum + 4 + sizeOf(item), HEADER_BYTES));
  let at = 0;
  // One dimension, nulls allowed, the items' type, their number, and the first index.
  for (const field of [1, 1, TYPE_IDS[type], items.length, 1]) at = buffer.writeInt32BE(field, at);
  for (const item of items) {
    const start = at + 4;
    let end = start;
    if (typeof item === 'number') end = buffer.writeDoubleBE(item, start);
    else if (typeof item === 'string') end += buffer.write(item, start);
    else if (item) {
      buffer.set(item, start);
      end += item.length;
    }
    buffer.writeInt32BE(item === null ? -1 : end - start, at);
    at = end;
  }
  return buffer;
}

function sizeOf(item: Cells[number]): number {
  if (item === null) return 0;
  return typeof item === 'number' ? 8 : Buffer.byteLength(item);
}

/** PostgreSQL's text cannot hold a NUL or half a surrogate pair. Such text is stored as JSON, as is any that looks it. */
function storedText(text: string): string {
  return text.startsWith('"') || text.includes('\0') || !text.isWellFormed() ? JSON.stringify(text) : text;
}

export function originalText(stored: string): string {
  return stored.startsWith('"') ? JSON.parse(stored) : stored;
}

import { LIMITS } from '../limits.js';
import { BodyFault, BodyOverflow, within } from './body-fault.js';

export type JsonObject = Record<string, unknown>;

export function isPlainObject(value: unknown): value is JsonObject {
  if (typeof value !== 'object' || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  // The last test accepts objects from another realm, such as a test runner's sandbox.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Of all prototypes only `Array.prototype`, from any realm, is itself an array. */
function isPlainArray(value: unknown): value is unknown[] {
  return Array.isArray(value) && Array.isArray(Object.getPrototypeOf(value)) && !('toJSON' in value);
}

/** An empty text is `undefined`, which is how a handler that returns nothing replies. */
export function parseJson(text: string): unknown {
  try {
    return text === '' ? undefined : JSON.parse(text.startsWith('\uFEFF') ? text.slice(1) : text);
  } catch (error) {
    // The parser's own message quotes the body, which must stay out of logs.
    const position = (error as Error).message.match(/ at position \d+/)?.[0] ?? '';
    throw new BodyFault(`is not valid JSON${position}`);
  }
}

/** Throws on what JSON can never carry. Returns whether `JSON.stringify` alone writes the value exactly. */
export function isPlainJson(value: unknown, maxSize: number): boolean {
  return isPlainValue(value, 0, { left: maxSize });
}

/** Counts down by no more than a value's size. Shared references can make a small value huge once it is written. */
interface Room {
  left: number;
}

function isPlainValue(value: unknown, depth: number, room: Room): boolean {
  room.left -= typeof value === 'string' ? value.length + 1 : 1;
  if (room.left < 0) throw new BodyOverflow();
  switch (typeof value) {
    case 'string':
    case 'boolean':
      return true;
    case 'number':
      if (!Number.isFinite(value)) throw new BodyFault(`is ${value}, which JSON turns into null`);
      return !Object.is(value, -0);
    case 'bigint':
      return false;
    case 'object':
      return value === null || isPlainContainer(value, depth, room);
    default:
      throw new BodyFault(`is ${value === undefined ? 'undefined' : `a ${typeof value}`}, which JSON cannot carry`);
  }
}

function isPlainContainer(value: object, depth: number, room: Room): boolean {
  if (depth >= LIMITS.bodyDepth) throw new BodyFault(`is circular, or nested more than ${LIMITS.bodyDepth} deep`);
  let plain = true;
  let key: string | number = 0;
  if (value instanceof Date) {
    if (Number.isNaN(value.getTime())) throw new BodyFault('is an invalid Date');
    return false;
  }
  if (!isPlainArray(value) && !isPlainObject(value)) {
    const type = value.constructor?.name ?? 'object';
    throw new BodyFault(`is a ${type}, which JSON would change; convert it to plain data, or use a codec`);
  }
  try {
    if (Array.isArray(value)) {
      for (; key < value.length; key++) plain = isPlainValue(value[key], depth + 1, room) && plain;
    } else {
      for (key in value) plain = (value[key] === undefined || isPlainValue(value[key], depth + 1, room)) && plain;
    }
  } catch (error) {
    throw within(key, error);
  }
  return plain;
}

/** Writes what `isPlainJson` accepts but does not call plain: dates and bigints as strings, and the sign of zero. */
export function stringifyExactly(value: unknown): string {
  if (typeof value === 'bigint') return `"${value}"`;
  if (Object.is(value, -0)) return '-0';
  // Only concatenation is used, since `join` and `slice` would copy the text once for each level above it.
  let members = '';
  if (Array.isArray(value)) {
    for (const member of value) members += (members && ',') + stringifyExactly(member);
    return `[${members}]`;
  }
  if (!isPlainObject(value)) return JSON.stringify(value);
  for (const key in value) {
    if (value[key] !== undefined) members += `${members && ','}${JSON.stringify(key)}:${stringifyExactly(value[key])}`;
  }
  return `{${members}}`;
}

/** Throws at the first field that would not arrive as it was sent. */
export function assertRoundTrip(sent: unknown, received: unknown): void {
  if (Array.isArray(sent) || isPlainObject(sent)) {
    for (const [key, member] of Object.entries(sent)) {
      try {
        if (member !== undefined) assertRoundTrip(member, (received as JsonObject)[key]);
      } catch (error) {
        throw within(Array.isArray(sent) ? Number(key) : key, error);
      }
    }
  } else if (sent instanceof Date ? !(received instanceof Date) : sent !== received) {
    const needed = sent instanceof Date ? 'z.date()' : typeof sent === 'bigint' ? 'z.bigint()' : undefined;
    const fix = needed ? `declare it as ${needed}, with no other type beside it` : 'give it a single type';
    throw new BodyFault(`is a ${typeName(sent)} and would arrive as a ${typeName(received)}; in the schema, ${fix}`);
  }
}

function typeName(value: unknown): string {
  return value instanceof Date ? 'Date' : typeof value;
}

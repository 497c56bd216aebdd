import { BodyFault, within } from './body-fault.js';
import { isPlainObject } from './json.js';

/** What a map or a stream holds. Bytes arrive as a `Buffer`. */
export type TypedValue = string | number | boolean | bigint | Uint8Array | null;

/** Converting between a bigint and its digits takes more than linear time. */
const BIGINT_DIGITS = 10_000;
const BIGINT = new RegExp(`^-?\\d{1,${BIGINT_DIGITS}}$`);
const BIGINT_RANGE = 10n ** BigInt(BIGINT_DIGITS);
const ODD_NUMBERS: readonly unknown[] = ['NaN', 'Infinity', '-Infinity', '-0'];

/** The JSON form of a typed value: itself where JSON has it, else an object whose one key names the type. */
export function writeTyped(value: unknown): unknown {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (typeof value === 'number') {
    if (Object.is(value, -0)) return { $number: '-0' };
    return Number.isFinite(value) ? value : { $number: String(value) };
  }
  if (typeof value === 'bigint') {
    if (value >= BIGINT_RANGE || -value >= BIGINT_RANGE) throw new BodyFault(`has more than ${BIGINT_DIGITS} digits`);
    return { $bigint: String(value) };
  }
  if (value instanceof Uint8Array) return { $bytes: toBase64(value) };
  throw new BodyFault(`is ${describeValue(value)}; it must be text, a number, a bigint, a boolean, bytes or null`);
}

export function readTyped(wire: unknown): TypedValue {
  if (typeof wire !== 'object' || wire === null) return wire as TypedValue;
  const [tag, content] = tagOf(wire) ?? [];
  if (tag === '$bytes') return fromBase64(content);
  if (tag === '$number' && ODD_NUMBERS.includes(content)) return Number(content);
  if (tag === '$bigint' && typeof content === 'string' && BIGINT.test(content)) return BigInt(content);
  throw new BodyFault('is not a value that its codec writes');
}

/** The type and content of an object such as `{ "$bigint": "1" }`. Two dollars start a name, not a type. */
export function tagOf(wire: object): [tag: string, content: unknown] | undefined {
  const [key, another] = isPlainObject(wire) ? Object.keys(wire) : [];
  return key !== undefined && another === undefined && isTag(key) ? [key, Reflect.get(wire, key)] : undefined;
}

export function isTag(key: string): boolean {
  return key.startsWith('$') && !key.startsWith('$$');
}

export function toBase64({ buffer, byteOffset, byteLength }: ArrayBufferView): string {
  return Buffer.from(buffer, byteOffset, byteLength).toString('base64');
}

export function fromBase64(text: unknown): Buffer {
  const bytes = Buffer.from(typeof text === 'string' ? text : '', 'base64');
  // Node skips what it does not understand.
  if (bytes.toString('base64') !== text) throw new BodyFault('is not valid base64');
  return bytes;
}

export function describeValue(value: unknown): string {
  if (value === undefined || value === null) return String(value);
  return typeof value === 'object' ? `an instance of ${className(value) || 'no named class'}` : `a ${typeof value}`;
}

export function className(value: object): string | undefined {
  return Object.getPrototypeOf(value)?.constructor?.name;
}

/** Converts one member, and names it in any fault. */
export function inField<T>(key: PropertyKey, convert: (value: unknown) => T, value: unknown): T {
  try {
    return convert(value);
  } catch (error) {
    throw within(key, error);
  }
}

import { endianness } from 'node:os';
import { BodyFault } from './body-fault.js';
import { fromBase64, toBase64 } from './typed-value.js';

interface ArrayType {
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBuffer): ArrayBufferView;
}

const ARRAY_TYPES: readonly ArrayType[] = [
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
];
const BY_TAG = new Map(ARRAY_TYPES.map((type) => [`$${type.name}`, type]));

/** The tagged form of a `Buffer`, an `ArrayBuffer` or a typed array of class `name`; else `undefined`. */
export function writeBinary(name: string | undefined, value: object): object | undefined {
  if (name === 'ArrayBuffer') return { $ArrayBuffer: toBase64(new Uint8Array(value as ArrayBuffer)) };
  if (!ArrayBuffer.isView(value)) return undefined;
  if (name === 'Buffer') return { $bytes: toBase64(value) };
  const type = BY_TAG.get(`$${name}`);
  const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return type && { [`$${name}`]: toBase64(littleEndian(bytes, type.BYTES_PER_ELEMENT)) };
}

/** `undefined` for a tag of another kind. */
export function readBinary(tag: string, content: unknown): object | undefined {
  if (tag === '$bytes') return fromBase64(content);
  if (tag === '$ArrayBuffer') return new Uint8Array(fromBase64(content)).buffer;
  const type = BY_TAG.get(tag);
  if (!type) return undefined;
  const bytes = fromBase64(content);
  if (bytes.length % type.BYTES_PER_ELEMENT !== 0) throw new BodyFault(`has the wrong length for a ${type.name}`);
  return new type(new Uint8Array(littleEndian(bytes, type.BYTES_PER_ELEMENT)).buffer);
}

/** Converts between this machine's byte order and the wire's, either way. */
function littleEndian(bytes: Buffer, width: number): Buffer {
  if (width === 1 || endianness() === 'LE') return bytes;
  const copy = Buffer.from(bytes);
  if (width === 2) return copy.swap16();
  return width === 4 ? copy.swap32() : copy.swap64();
}

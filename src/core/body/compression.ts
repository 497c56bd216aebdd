import { brotliDecompressSync, constants, gunzipSync, gzipSync, inflateSync } from 'node:zlib';
import { type Compression, type EncodedBody, payloadSize } from '../message.js';
import { BodyFault, BodyOverflow } from './body-fault.js';

const EXPANDERS = { gzip: gunzipSync, deflate: inflateSync, br: brotliDecompressSync };

export function compressionNamed(name: unknown): Compression | undefined {
  const known = typeof name === 'string' ? name.trim().toLowerCase() : '';
  return Object.hasOwn(EXPANDERS, known) ? (known as Compression) : undefined;
}

/** A body that would not shrink stays as it is. */
export function compress(body: EncodedBody): EncodedBody {
  const packed = gzipSync(body.payload, { level: constants.Z_BEST_SPEED });
  if (packed.length >= payloadSize(body.payload)) return body;
  // Zlib's result is a view that would keep a larger buffer alive.
  return { payload: new Uint8Array(packed), contentType: body.contentType, compression: 'gzip' };
}

/** Stops as soon as the result passes `maxSize`. */
export function expand(body: EncodedBody, maxSize: number): EncodedBody {
  const { payload, contentType, compression } = body;
  if (!compression) return body;
  try {
    return { payload: EXPANDERS[compression](payload, { maxOutputLength: Math.max(maxSize, 1) }), contentType };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') throw new BodyOverflow();
    throw new BodyFault(`is not valid ${compression} data`);
  }
}

import { z } from 'zod';
import { LIMITS } from '../limits.js';
import { type EncodedBody, type Envelope, type PartHeaders, payloadBytes, payloadSize } from '../message.js';
import { BodyFault, BodyOverflow } from './body-fault.js';
import { compressionNamed, expand } from './compression.js';

/** A gathered unit of work: one line of JSON that lists the parts, and then their bodies as they were sent. */
export const PARTS_TYPE = 'application/vnd.beanpost.parts';

const listSchema = z.array(
  z.object({
    id: z.string(),
    timestamp: z.number(),
    type: z.string().optional(),
    correlationId: z.string().optional(),
    properties: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
    contentType: z.string().optional(),
    compression: z.string().optional(),
    size: z.int().min(0),
  }),
);

export function packParts(parts: readonly Envelope[]): EncodedBody {
  const list = parts.map(({ id, timestamp, type, correlationId, properties, contentType, compression, payload }) => {
    return { id, timestamp, type, correlationId, properties, contentType, compression, size: payloadSize(payload) };
  });
  const pieces = [`${JSON.stringify(list)}\n`, ...parts.map(({ payload }) => payload)];
  // Not from Node's shared pool, all of which would be copied to the store's thread.
  const payload = Buffer.alloc(pieces.reduce((sum, piece) => sum + payloadSize(piece), 0));
  let at = 0;
  for (const piece of pieces)
    at += typeof piece === 'string' ? payload.write(piece, at) : Buffer.prototype.copy.call(piece, payload, at);
  return { payload, contentType: PARTS_TYPE };
}

/** The bodies, expanded. Each may take `maxSize`, and all together no more than the largest body there can be. */
export function unpackParts(body: EncodedBody, maxSize: number): EncodedBody[] {
  const { list, bodies } = split(body);
  let room: number = LIMITS.bodySize;
  let at = 0;
  return list.map(({ size, contentType, compression }) => {
    const payload = bodies.subarray(at, at + size);
    if (payload.length < size) throw new BodyFault('is a unit of work that was cut short');
    at += size;
    const part = expand({ payload, contentType, compression: compressionNamed(compression) }, Math.min(maxSize, room));
    room -= part.payload.length;
    if (room < 0 || part.payload.length > maxSize) throw new BodyOverflow();
    return part;
  });
}

/** `undefined` for any other body, and for one that cannot be read. */
export function partHeadersOf(body: EncodedBody): PartHeaders[] | undefined {
  if (body.contentType !== PARTS_TYPE) return undefined;
  try {
    return split(body).list.map(({ id, timestamp, type, correlationId, properties = {} }) => {
      return { id, timestamp, type, correlationId, properties };
    });
  } catch {
    return undefined;
  }
}

function split({ payload }: EncodedBody): { list: z.infer<typeof listSchema>; bodies: Buffer } {
  const bytes =
    typeof payload === 'string'
      ? payloadBytes(payload)
      : Buffer.from(payload.buffer, payload.byteOffset, payload.length);
  const end = bytes.indexOf('\n');
  try {
    return { list: listSchema.parse(JSON.parse(bytes.toString('utf8', 0, end))), bodies: bytes.subarray(end + 1) };
  } catch {
    throw new BodyFault('is not a unit of work, though its content type says so');
  }
}

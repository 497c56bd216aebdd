import type { ErrorDetails, Failure } from './failure.js';
import type { Properties } from './properties.js';

/** An encoded body. A string stands for its UTF-8 bytes, and spares an encoding and a decoding on the way. */
export type Payload = string | Uint8Array;

export const DEFAULT_PRIORITY = 4;

/** Makes a message one part of a whole. */
export interface UnitOfWork {
  /** The same for every part, and never used again. */
  readonly name: string;
  /** From 1, with no gaps. */
  readonly sequence: number;
  /** On the part with the highest number. Default: `false`. */
  readonly last?: boolean | undefined;
}

export type Compression = 'gzip' | 'deflate' | 'br';

interface Headers {
  readonly id: string;
  readonly type: string | undefined;
  readonly correlationId: string | undefined;
  /** The name of the destination that a reply goes to. */
  readonly replyTo: string | undefined;
  /** From 0 to 9; 9 is delivered first. */
  readonly priority: number;
  /** When `send` was called, in milliseconds since the epoch. */
  readonly timestamp: number;
  /** When the message expires, in milliseconds since the epoch; `undefined` for never. */
  readonly expiration: number | undefined;
  readonly persistent: boolean;
  readonly unitOfOrder: string | undefined;
  readonly unitOfWork: UnitOfWork | undefined;
  readonly contentType: string | undefined;
  /** Present once the message is in an error or expiration destination. */
  readonly failure: Failure | undefined;
}

/** A message as providers carry it. Nobody changes one, so it is shared freely. */
export interface Envelope extends Headers {
  readonly payload: Payload;
  readonly compression: Compression | undefined;
  readonly properties: Properties | undefined;
  /** How often an operator has replayed it. */
  readonly replayCount: number;
  /** What its first attempt threw, while it is being retried. */
  readonly firstError: ErrorDetails | undefined;
  /** A mark for each destination that a bridge has taken it from. */
  readonly via: readonly string[] | undefined;
  /** The reply addresses that bridges have replaced with their own, the caller's first. A reply carries it back. */
  readonly replyPath: readonly string[] | undefined;
}

/** A message as a bean sees it: a copy of its own. */
export interface Message<Body = unknown> extends Headers {
  readonly body: Body;
  readonly properties: Properties;
  /** 1 on the first delivery. */
  readonly deliveryCount: number;
  /** Whether a handler may have seen this message before. */
  readonly redelivered: boolean;
  /** For a gathered unit of work, what each part was sent with, in the order of `body`. */
  readonly parts: readonly PartHeaders[] | undefined;
}

export type PartHeaders = Pick<Message, 'id' | 'type' | 'correlationId' | 'timestamp' | 'properties'>;

export interface EncodedBody {
  readonly payload: Payload;
  readonly contentType: string | undefined;
  readonly compression?: Compression | undefined;
}

/** The one place where envelopes are made, so that they all have one shape. */
export function createEnvelope(id: string, timestamp: number, body: EncodedBody, headers: Partial<Envelope>): Envelope {
  return {
    id,
    payload: body.payload,
    contentType: body.contentType,
    compression: body.compression,
    timestamp,
    properties: headers.properties,
    type: headers.type,
    correlationId: headers.correlationId,
    replyTo: headers.replyTo,
    priority: headers.priority ?? DEFAULT_PRIORITY,
    expiration: headers.expiration,
    persistent: headers.persistent ?? true,
    unitOfOrder: headers.unitOfOrder,
    unitOfWork: headers.unitOfWork,
    replayCount: headers.replayCount ?? 0,
    firstError: headers.firstError,
    failure: headers.failure,
    via: headers.via,
    replyPath: headers.replyPath,
  };
}

export function payloadSize(payload: Payload): number {
  return typeof payload === 'string' ? Buffer.byteLength(payload) : payload.byteLength;
}

/** A copy that the caller may change. */
export function payloadBytes(payload: Payload): Buffer {
  return Buffer.from(payload);
}

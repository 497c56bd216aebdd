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

/** A class, for the reason in lists.ts. */
class MadeEnvelope implements Envelope {
  declare readonly id: Envelope['id'];
  declare readonly payload: Envelope['payload'];
  declare readonly contentType: Envelope['contentType'];
  declare readonly compression: Envelope['compression'];
  declare readonly timestamp: Envelope['timestamp'];
  declare readonly properties: Envelope['properties'];
  declare readonly type: Envelope['type'];
  declare readonly correlationId: Envelope['correlationId'];
  declare readonly replyTo: Envelope['replyTo'];
  declare readonly priority: Envelope['priority'];
  declare readonly expiration: Envelope['expiration'];
  declare readonly persistent: Envelope['persistent'];
  declare readonly unitOfOrder: Envelope['unitOfOrder'];
  declare readonly unitOfWork: Envelope['unitOfWork'];
  declare readonly replayCount: Envelope['replayCount'];
  declare readonly firstError: Envelope['firstError'];
  declare readonly failure: Envelope['failure'];
  declare readonly via: Envelope['via'];
  declare readonly replyPath: Envelope['replyPath'];

  constructor(id: string, timestamp: number, body: EncodedBody, headers: Partial<Envelope>) {
    this.id = id;
    this.payload = body.payload;
    this.contentType = body.contentType;
    this.compression = body.compression;
    this.timestamp = timestamp;
    this.properties = headers.properties;
    this.type = headers.type;
    this.correlationId = headers.correlationId;
    this.replyTo = headers.replyTo;
    this.priority = headers.priority ?? DEFAULT_PRIORITY;
    this.expiration = headers.expiration;
    this.persistent = headers.persistent ?? true;
    this.unitOfOrder = headers.unitOfOrder;
    this.unitOfWork = headers.unitOfWork;
    this.replayCount = headers.replayCount ?? 0;
    this.firstError = headers.firstError;
    this.failure = headers.failure;
    this.via = headers.via;
    this.replyPath = headers.replyPath;
  }
}

/** The one place where envelopes are made, so that they all have one shape. */
export function createEnvelope(id: string, timestamp: number, body: EncodedBody, headers: Partial<Envelope>): Envelope {
  return new MadeEnvelope(id, timestamp, body, headers);
}

export function payloadSize(payload: Payload): number {
  return typeof payload === 'string' ? Buffer.byteLength(payload) : payload.byteLength;
}

/** A copy that the caller may change. */
export function payloadBytes(payload: Payload): Buffer {
  return Buffer.from(payload);
}

import { z } from 'zod';
import { BeanpostError, BusinessError } from '../errors.js';
import { describeError, type ErrorDetails } from '../failure.js';
import { LIMITS } from '../limits.js';
import { type EncodedBody, type Payload, payloadBytes, payloadSize } from '../message.js';
import { BodyFault, BodyOverflow, within } from './body-fault.js';
import {
  type BodyKind,
  BYTES_TYPE,
  type Codec,
  decodeAs,
  JSON_TYPE,
  kindOf,
  ownPayload,
  type ReplyCodec,
  TEXT_TYPE,
} from './codec.js';
import { compress, expand } from './compression.js';
import { assertRoundTrip, isPlainJson, parseJson, stringifyExactly } from './json.js';
import { PARTS_TYPE, unpackParts } from './parts.js';
import { expectedKind, hasDatesOrBigints, revive, wireValue } from './schema-shape.js';

export interface OutgoingBody extends EncodedBody {
  /** As the receiver will see it. */
  readonly value: unknown;
  readonly size: number;
}

export interface FormatSettings {
  readonly schema: z.ZodType | undefined;
  readonly codec: Codec | undefined;
  readonly maxSize: number;
  readonly compressAbove?: number | undefined;
  /** What is received is a list of bodies: the parts of a unit of work. */
  readonly gathers?: boolean | undefined;
  /** What cannot be decoded is received as text or bytes, rather than refused. */
  readonly lenient?: boolean | undefined;
}

const FAULTS_SHOWN = 5;
const PATH_SHOWN = 12;

/** Takes a destination's bodies, or its replies, between values and payloads: schema, codec and size limit. */
export class BodyFormat {
  private readonly schema: z.ZodType | undefined;
  private readonly codec: Codec | undefined;
  private readonly maxSize: number;
  private readonly replies: ReplyCodec | undefined;

  constructor(
    private readonly owner: string,
    private readonly role: 'body' | 'reply',
    readonly settings: FormatSettings,
  ) {
    this.schema = settings.schema;
    this.codec = settings.codec;
    this.maxSize = settings.maxSize;
    this.replies = role === 'reply' ? this.codec?.replies : undefined;
  }

  /** Whether the protocol has a reply for a failure. */
  get tellsFailures(): boolean {
    return this.replies !== undefined;
  }

  encode(input: unknown, expectsReply: boolean = false): OutgoingBody {
    let value: unknown;
    let payload: Payload;
    let contentType: string;
    try {
      value = this.validate(input);
      const wire = wireValue(this.schema, input, value);
      if (wire === undefined && !this.replies) {
        payload = '';
        contentType = JSON_TYPE;
      } else if (this.codec) {
        payload = ownPayload((this.replies ?? this.codec).encode(wire, { expectsReply }));
        contentType = this.codec.contentType;
      } else if (typeof wire === 'string' || wire instanceof Uint8Array) {
        payload = ownPayload(wire);
        contentType = typeof wire === 'string' ? TEXT_TYPE : BYTES_TYPE;
      } else {
        payload = this.toJson(wire);
        contentType = JSON_TYPE;
      }
    } catch (error) {
      throw error instanceof BodyOverflow ? this.tooLarge() : this.invalid(this.locate(error, input));
    }
    const size = payloadSize(payload);
    if (size > this.maxSize) throw this.tooLarge(size);
    if (size <= (this.settings.compressAbove ?? size)) return { payload, contentType, value, size };
    const compressed = compress({ payload, contentType });
    return { ...compressed, value, size: payloadSize(compressed.payload) };
  }

  /** The body of a reply that carries a failure, for callers that do not read our headers. */
  encodeFailure({ name, message, code }: ErrorDetails): EncodedBody {
    const error = { name, message, code };
    if (!this.replies) return { payload: JSON.stringify({ error }), contentType: JSON_TYPE };
    return { payload: ownPayload(this.replies.encodeFailure(error)), contentType: this.codec?.contentType };
  }

  decode(body: EncodedBody): unknown {
    if (this.settings.lenient) return this.peek(body);
    const isGathered = body.contentType === PARTS_TYPE;
    // A string's length is at most its size, and only other programs' messages, which are bytes, can be too large.
    if (body.payload.length > this.maxSize && !isGathered) throw this.tooLarge(payloadSize(body.payload));
    try {
      const value = this.read(body);
      if (!this.settings.gathers) return this.validate(value);
      return (isGathered ? (value as unknown[]) : [value]).map((part, index) => this.validatePart(part, index));
    } catch (error) {
      if (error instanceof BodyOverflow) throw this.tooLarge();
      throw this.replies && (error instanceof BusinessError || error instanceof BeanpostError)
        ? error
        : this.invalid(error);
    }
  }

  /** For looking at a message that may be invalid: no validation, and no error. */
  peek(body: EncodedBody): unknown {
    try {
      return this.read(body);
    } catch {
      return decodeLeniently(body, this.maxSize);
    }
  }

  private read(body: EncodedBody): unknown {
    if (body.contentType === PARTS_TYPE) return unpackParts(body, this.maxSize).map((part) => this.readOne(part));
    return this.readOne(expand(body, this.maxSize));
  }

  private readOne(body: EncodedBody): unknown {
    // No body at all, as in the reply of a handler that returns nothing, is not for a codec to read.
    if (body.payload.length === 0 && body.contentType === JSON_TYPE) return undefined;
    if (this.codec) {
      const decoded = (this.replies ?? this.codec).decode(payloadBytes(body.payload), body.contentType);
      return this.codec.keepsTypes ? decoded : revive(this.schema, decoded);
    }
    const kind = this.kindFor(body.contentType);
    if (kind === undefined) return revive(this.schema, decodeUnlabelled(body));
    const value = decodeAs(kind, body);
    return kind === 'json' ? revive(this.schema, value) : value;
  }

  private kindFor(contentType: string | undefined): BodyKind | undefined {
    const labelled = kindOf(contentType);
    return labelled === 'json' ? labelled : ((this.schema && expectedKind(this.schema)) ?? labelled);
  }

  private toJson(wire: unknown): string {
    const plain = isPlainJson(wire, this.maxSize);
    const text = plain ? JSON.stringify(wire) : stringifyExactly(wire);
    if (!plain || (this.schema && hasDatesOrBigints(this.schema))) {
      assertRoundTrip(wire, revive(this.schema, parseJson(text)));
    }
    return text;
  }

  private validate(value: unknown): unknown {
    if (!this.schema) return value;
    const result = z.safeParse(this.schema, value);
    if (result.success) return result.data;
    throw result.error;
  }

  private validatePart(value: unknown, index: number): unknown {
    try {
      return this.validate(value);
    } catch (error) {
      if (!(error instanceof z.core.$ZodError)) throw within(index, error);
      throw new z.core.$ZodError(error.issues.map((issue) => ({ ...issue, path: [index, ...issue.path] })));
    }
  }

  /** A recursive schema can follow a circular or very deep body until the stack ends, which names no field. */
  private locate(error: unknown, input: unknown): unknown {
    try {
      if (error instanceof RangeError && error.message.includes('call stack')) isPlainJson(input, this.maxSize);
    } catch (fault) {
      if (fault instanceof BodyFault) return fault;
    }
    return error;
  }

  private invalid(cause: unknown): BeanpostError {
    return new BeanpostError('INVALID_BODY', `${this.owner}: ${this.explain(cause)}.`, { cause });
  }

  private explain(cause: unknown): string {
    if (cause instanceof BodyFault) return `${this.field(cause.path)} ${cause.message}`;
    if (cause instanceof z.core.$ZodAsyncError) return 'a schema cannot be async; make that check in the handler';
    if (!(cause instanceof z.core.$ZodError)) return `the ${this.role} was refused: ${describeError(cause).message}`;
    const faults = cause.issues.slice(0, FAULTS_SHOWN).map((issue) => `${this.field(issue.path)}: ${issue.message}`);
    const more = cause.issues.length > FAULTS_SHOWN ? `; and ${cause.issues.length - FAULTS_SHOWN} more` : '';
    return `the ${this.role} fails its schema: ${faults.join('; ')}${more}`;
  }

  private field(path: readonly PropertyKey[]): string {
    return z.core.toDotPath([this.role, ...path.slice(0, PATH_SHOWN)]) + (path.length > PATH_SHOWN ? '…' : '');
  }

  private tooLarge(size?: number): BeanpostError {
    const subject = size === undefined ? `the ${this.role}` : `a ${this.role} of ${size} bytes`;
    return new BeanpostError(
      'MESSAGE_TOO_LARGE',
      `${this.owner}: ${subject} is over the limit of ${this.maxSize} bytes. Send a reference to the data, or raise "maxBodySize".`,
    );
  }
}

/** Reads a body as well as it can be read, with no schema and no error: JSON, else text, else bytes. */
export function decodeLeniently(body: EncodedBody, maxSize: number = LIMITS.defaultBodySize): unknown {
  try {
    if (body.contentType === PARTS_TYPE) return unpackParts(body, maxSize).map(decodePlain);
    return decodePlain(expand(body, maxSize));
  } catch {
    return payloadBytes(body.payload);
  }
}

/** The bytes that the sender encoded or, if they cannot be expanded, those that were stored. */
export function bytesOf(body: EncodedBody, maxSize: number = LIMITS.defaultBodySize): Buffer {
  try {
    return payloadBytes(expand(body, maxSize).payload);
  } catch {
    return payloadBytes(body.payload);
  }
}

function decodePlain(body: EncodedBody): unknown {
  const kind = kindOf(body.contentType);
  return kind === 'bytes' ? decodeAs(kind, body) : decodeUnlabelled(body, kind === 'text' ? [kind] : undefined);
}

function decodeUnlabelled(body: EncodedBody, kinds: readonly BodyKind[] = ['json', 'text']): unknown {
  for (const kind of kinds) {
    try {
      return decodeAs(kind, body);
    } catch {
      // Not of this kind.
    }
  }
  return decodeAs('bytes', body);
}

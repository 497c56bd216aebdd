import type { ErrorDetails } from '../failure.js';
import { type EncodedBody, type Payload, payloadBytes } from '../message.js';
import { BodyFault } from './body-fault.js';
import { parseJson } from './json.js';

/** A body format of your own. The destination's schema runs before `encode` and after `decode`. */
export interface Codec {
  readonly contentType: string;
  /** A string travels as UTF-8. */
  encode(body: unknown, message: { readonly expectsReply: boolean }): Uint8Array | string;
  /** `contentType` is the message's own, which another program may have set. A throw parks the message. */
  decode(bytes: Buffer, contentType: string | undefined): unknown;
  /** Whether `decode` gives dates and bigints as such. Default: text is turned into them where the schema asks. */
  readonly keepsTypes?: boolean | undefined;
  /** For a protocol whose replies have a form of their own. Default: replies are encoded as bodies are. */
  readonly replies?: ReplyCodec | undefined;
}

export interface ReplyCodec {
  /** Also called for a handler that returned nothing. */
  encode(result: unknown): Uint8Array | string;
  /** Every message with a `replyTo` that fails for good is answered with this. */
  encodeFailure(error: ErrorDetails): Uint8Array | string;
  /** A `BusinessError` or `BeanpostError` that it throws reaches the requester as it is. */
  decode(bytes: Buffer, contentType: string | undefined): unknown;
}

export const JSON_TYPE = 'application/json';
export const TEXT_TYPE = 'text/plain';
export const BYTES_TYPE = 'application/octet-stream';

export type BodyKind = 'json' | 'text' | 'bytes';

/** A copy that the sender can no longer change. */
export function ownPayload(payload: Payload): Payload {
  if (payload instanceof Uint8Array) return new Uint8Array(payload);
  if (typeof payload !== 'string') {
    throw new BodyFault(`was not encoded: its codec's encode() must return a string or a Uint8Array, without awaiting`);
  }
  if (!payload.isWellFormed()) throw new BodyFault('has half of a surrogate pair, which UTF-8 cannot carry');
  return payload;
}

export function kindOf(contentType: string | undefined): BodyKind | undefined {
  if (contentType === JSON_TYPE) return 'json';
  if (!contentType) return undefined;
  if (/[/+]json\s*(;|$)/i.test(contentType)) return 'json';
  return /^\s*text\/|[/+]xml\s*(;|$)/i.test(contentType) ? 'text' : 'bytes';
}

export function decodeAs(kind: BodyKind, body: EncodedBody): unknown {
  if (kind === 'bytes') return payloadBytes(body.payload);
  const text = textOf(body);
  return kind === 'json' ? parseJson(text) : text;
}

const EXACTLY = { fatal: true, ignoreBOM: true };
const UTF8 = new TextDecoder('utf-8', EXACTLY);

function textOf({ payload, contentType }: EncodedBody): string {
  if (typeof payload === 'string') return payload;
  const charset = contentType?.match(/charset\s*=\s*"?([\w-]+)/i)?.[1];
  try {
    return (charset ? new TextDecoder(charset, EXACTLY) : UTF8).decode(payload);
  } catch {
    throw new BodyFault(`is not valid ${charset ?? 'utf-8'} text`);
  }
}

import { bytesOf } from '../../core/body/body-format.js';
import { BYTES_TYPE, JSON_TYPE, kindOf } from '../../core/body/codec.js';
import { PARTS_TYPE, unpackParts } from '../../core/body/parts.js';
import { LIMITS } from '../../core/limits.js';
import type { EncodedBody } from '../../core/message.js';
import { isText } from '../shown-message.js';
import type { Lease } from './leases.js';

const PIECE = 256 * 1024;

/** A reply, as the handler encoded it. */
export function replyResponse(reply: EncodedBody): Response {
  const bytes = bytesOf(reply, LIMITS.bodySize);
  if (bytes.length === 0) return new Response(null, { status: 204 });
  const { contentType = '' } = reply;
  const type = /^[ -~]+$/.test(contentType) ? contentType : BYTES_TYPE;
  return new Response(bytes, { headers: { 'content-type': type } });
}

export function leaseResponse({ receipt, leaseEnds, received }: Lease): Response {
  const { envelope } = received.delivery;
  const { body: _, parts, ...rest } = received.message;
  const fields = { receipt, leaseEnds, ...rest };
  const partsOf = (): string[] =>
    unpackParts(envelope, LIMITS.bodySize).map((part, index) =>
      withBody({ ...parts?.[index], contentType: part.contentType }, part),
    );
  const json =
    envelope.contentType === PARTS_TYPE && parts
      ? withField(fields, 'parts', `[${partsOf().join()}]`)
      : withBody(fields, envelope);
  const headers = { 'content-type': JSON_TYPE };
  if (json.length <= PIECE) return new Response(json, { headers });
  const bytes = Buffer.from(json);
  return new Response(inPieces(bytes), { headers: { ...headers, 'content-length': `${bytes.length}` } });
}

/** Node counts an answer that it was given whole as delivered, even if the caller leaves half-way through. */
function inPieces(bytes: Buffer): ReadableStream<Uint8Array> {
  let at = 0;
  return new ReadableStream({
    pull(stream) {
      if (at < bytes.length) stream.enqueue(bytes.subarray(at, at + PIECE));
      else stream.close();
      at += PIECE;
    },
  });
}

/** JSON is passed on as it was written, since parsing would round another language's long numbers. */
function withBody(fields: object, body: EncodedBody): string {
  const bytes = bytesOf(body, LIMITS.bodySize);
  if (!isText(bytes, body.contentType)) return withField(fields, 'base64', `"${bytes.toString('base64')}"`);
  const text = bytes.toString();
  const isJson = kindOf(body.contentType) === 'json' && parses(text);
  return isJson ? withField(fields, 'body', text) : withField(fields, 'text', JSON.stringify(text));
}

function withField(fields: object, name: string, json: string): string {
  return `${JSON.stringify(fields).slice(0, -1)},"${name}":${json}}`;
}

function parses(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

import { bytesOf } from '../../core/body/body-format.js';
import { BYTES_TYPE, kindOf } from '../../core/body/codec.js';
import { PARTS_TYPE, unpackParts } from '../../core/body/parts.js';
import { LIMITS } from '../../core/limits.js';
import type { EncodedBody } from '../../core/message.js';
import { isText } from '../shown-message.js';
import type { Lease } from './leases.js';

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
  const { body: _, parts, ...headers } = received.message;
  const fields = { receipt, leaseEnds, ...headers };
  const partsOf = (): string[] =>
    unpackParts(envelope, LIMITS.bodySize).map((part, index) =>
      withBody({ ...parts?.[index], contentType: part.contentType }, part),
    );
  const json =
    envelope.contentType === PARTS_TYPE && parts
      ? withField(fields, 'parts', `[${partsOf().join()}]`)
      : withBody(fields, envelope);
  return new Response(json, { headers: { 'content-type': 'application/json' } });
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

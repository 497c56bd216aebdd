import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { BYTES_TYPE, JSON_TYPE, kindOf, TEXT_TYPE } from '../core/body/codec.js';
import { expand } from '../core/body/compression.js';
import { isPlainObject } from '../core/body/json.js';
import { headerShape, timeSchema } from '../core/header-schemas.js';
import { timedId } from '../core/ids.js';
import { inertJson } from '../core/inert-text.js';
import { LIMITS } from '../core/limits.js';
import { createEnvelope, DEFAULT_PRIORITY, type EncodedBody, payloadBytes } from '../core/message.js';
import { headerText, invalidOption, optionsOf, parseOptions } from '../core/options.js';
import { copyProperties } from '../core/properties.js';
import type { Delivery, Outgoing } from '../provider/provider.js';
import { type SendDefinition, unitOf } from '../session/compose.js';
import { acceptBody, base64Option, labelFor } from './given-body.js';

/* One message as one line of JSON. Part of the public format, described in docs/cli.md. */

const recordSchema = optionsOf({
  id: headerText.optional(),
  timestamp: timeSchema.optional(),
  due: timeSchema.optional(),
  ...headerShape,
  contentType: headerText.nullable().optional(),
  body: z.unknown().optional(),
  text: z.string({ error: 'must be text' }).optional(),
  base64: base64Option.optional(),
});

type MessageRecord = z.output<typeof recordSchema>;
type WrittenRecord = Omit<MessageRecord, 'base64'> & { readonly base64?: string };

const PIECE = 1024 * 1024;

/** A page of compressed bodies could be a thousand times its stored size, so it is not made into one text. */
export function* piecesOf(page: readonly Delivery[]): Generator<string, void> {
  let piece = '';
  for (const delivery of page) {
    piece += toLine(delivery);
    if (piece.length < PIECE) continue;
    yield piece;
    piece = '';
  }
  if (piece) yield piece;
}

/** Nothing is spread here or in `fromLine`, since that would take longer than all the rest. */
function toLine({ envelope, due }: Delivery): string {
  const { compression, body, text, base64 } = bodyFields(envelope);
  const record: WrittenRecord = {
    id: envelope.id,
    timestamp: envelope.timestamp,
    type: envelope.type,
    correlationId: envelope.correlationId,
    replyTo: envelope.replyTo,
    unitOfOrder: envelope.unitOfOrder,
    unitOfWork: envelope.unitOfWork,
    priority: envelope.priority === DEFAULT_PRIORITY ? undefined : envelope.priority,
    persistent: envelope.persistent ? undefined : false,
    expiration: envelope.expiration && Math.ceil(envelope.expiration),
    due: envelope.firstError ? undefined : due && Math.ceil(due),
    properties: envelope.properties,
    replayCount: envelope.replayCount || undefined,
    via: envelope.via,
    replyPath: envelope.replyPath,
    failure: envelope.failure,
    contentType: envelope.contentType ?? null,
    compression,
    body,
    text,
    base64,
  };
  return `${inertJson(record)}\n`;
}

/** The most readable form that gives the same bytes back. */
function bodyFields(stored: EncodedBody): Pick<WrittenRecord, 'body' | 'text' | 'base64' | 'compression'> {
  const { payload, contentType, compression } = attempt(() => expand(stored, LIMITS.defaultBodySize)) ?? stored;
  const kind = kindOf(contentType);
  if (typeof payload !== 'string' && (compression || contentType === BYTES_TYPE || !isUtf8(payload)))
    return { compression, base64: payloadBytes(payload).toString('base64') };
  const text = typeof payload === 'string' ? payload : payloadBytes(payload).toString();
  const body: unknown = kind === 'json' ? attempt(() => JSON.parse(text)) : undefined;
  return body !== undefined && attempt(() => JSON.stringify(body)) === text ? { body } : { text };
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** A parked message may be one that its schema refuses, so only the others are checked against it. */
export function fromLine(line: string, destination: SendDefinition, now: number): Pick<Outgoing, 'envelope' | 'due'> {
  const record = parseRecord(line);
  const { id = timedId(now), timestamp = now, properties, failure } = record;
  const given = bodyOf(record, destination);
  const checked = failure ? undefined : acceptBody(destination, given);
  const headers = Object.assign(record, {
    contentType: undefined,
    unitOfOrder: record.unitOfOrder ?? (checked && unitOf(destination, checked.value, undefined)),
    properties: properties && copyProperties('its properties', properties),
  });
  return { envelope: createEnvelope(id, timestamp, checked ?? given, headers), due: record.due };
}

function parseRecord(line: string): MessageRecord {
  const given: unknown = JSON.parse(line);
  if (!isPlainObject(given) || ['body', 'text', 'base64'].filter((field) => field in given).length !== 1)
    throw badRecord('it must be an object with one of "body", "text" and "base64", such as {"body":{"n":1}}');
  const record = parseOptions('the message', recordSchema, given);
  if (record.compression && !record.base64) throw badRecord('"compression" goes only with "base64"');
  const inexact = 'body' in given ? inexactNumberIn(line) : undefined;
  if (inexact)
    throw badRecord(
      `the number ${inexact} would not stay exact. Quote it, or give the body as "text" with its "contentType"`,
    );
  return record;
}

/** Parsing rounds a long whole number, such as another system's id, and makes a huge one infinite. */
function inexactNumberIn(json: string): string | undefined {
  if (!/[:,[]\s*-?(\d{16}|[\d.]+e\+?\d{3})/i.test(json)) return undefined;
  for (const [token] of json.replace(/\\./g, '').matchAll(/"[^"]*"|-?\d[\d.e+-]*/gi)) {
    if (token.startsWith('"')) continue;
    if (/^-?\d{16,}$/.test(token) ? String(Number(token)) !== token : !Number.isFinite(Number(token))) return token;
  }
  return undefined;
}

function badRecord(fault: string): Error {
  return invalidOption('the message', fault);
}

function bodyOf(
  { body, text, base64, contentType, compression }: MessageRecord,
  destination: SendDefinition,
): EncodedBody {
  const label = (fallback: string): string | undefined =>
    contentType === null ? undefined : (contentType ?? fallback);
  const { codec } = destination.body.settings;
  if (text !== undefined) return { payload: text, contentType: label(codec?.contentType ?? TEXT_TYPE) };
  if (base64 !== undefined) {
    const payload = new Uint8Array(base64);
    return { payload, contentType: label(labelFor(destination, payload)), compression };
  }
  if (contentType === undefined && (codec || typeof body === 'string')) return destination.body.encode(body);
  return { payload: JSON.stringify(body), contentType: label(JSON_TYPE) };
}

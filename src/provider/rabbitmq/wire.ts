import type { Message, Options } from 'amqplib';
import { compressionNamed } from '../../core/body/compression.js';
import { isPlainObject } from '../../core/body/json.js';
import { isSessionsTemporaryName, isTemporaryName } from '../../core/destination-spec.js';
import { describeError, type ErrorDetails, type Failure } from '../../core/failure.js';
import { makeshiftId, timeInId } from '../../core/ids.js';
import { LIMITS } from '../../core/limits.js';
import { createEnvelope, DEFAULT_PRIORITY, type Envelope, type UnitOfWork } from '../../core/message.js';
import { isHeaderText } from '../../core/options.js';
import { isReservedProperty, type PropertyValue, propertySize } from '../../core/properties.js';
import { EXPIRED_ERROR, isRequest } from '../outgoing.js';
import type { Outgoing } from '../provider.js';
import { EXPIRY, withoutPartition } from './layout.js';

/* Plain AMQP: the body as it is, the standard properties, and the user's properties as flat headers. */

/** A request's timeout. Unlike its expiration, that is the same for most requests, which can then share their headers. */
export const REQUEST_HEADER = 'beanpost-request';
/** A property that counts the headers for which there was no room. */
const LEFT_OUT = 'x-headers-left-out';
/** The broker takes no longer time to live. */
const LONGEST_TTL = 315_360_000_000;

/** What a retried message carries from its earlier deliveries. */
export interface History {
  readonly attempts: number;
  readonly deliveries: number;
}

export interface PublishOptions extends Options.Publish {
  /** May be shared with other messages, so it is replaced rather than changed. */
  headers: Readonly<Record<string, unknown>>;
}

export function toPublishOptions(outgoing: Outgoing, history: History | undefined): PublishOptions {
  const { envelope } = outgoing;
  return {
    messageId: envelope.id,
    contentType: envelope.contentType,
    contentEncoding: envelope.compression,
    type: envelope.type,
    correlationId: envelope.correlationId,
    replyTo: envelope.replyTo,
    timestamp: Math.floor(envelope.timestamp / 1000),
    persistent: envelope.persistent,
    priority: DEFAULT_PRIORITY,
    expiration: undefined,
    mandatory: false,
    headers: sharedIfEqual(headersOf(outgoing, history)),
  };
}

let last: { readonly headers: Record<string, unknown>; readonly size: number } = { headers: {}, size: 0 };

/**
 * Amqplib makes each table of headers the prototype of another, which is slow for an object that was not one before.
 * Messages that are sent together mostly have equal headers, so they share one.
 */
function sharedIfEqual(headers: Record<string, unknown>): Record<string, unknown> {
  let size = 0;
  let isEqual = true;
  for (const name in headers) {
    size++;
    isEqual &&= headers[name] === last.headers[name];
  }
  if (!isEqual || size !== last.size) last = { headers, size };
  return last.headers;
}

function headersOf({ envelope, except, role, to }: Outgoing, history: History | undefined): Record<string, unknown> {
  const { properties, timestamp, expiration, unitOfOrder, replayCount, firstError, failure, via, replyPath } = envelope;
  const headers: Record<string, unknown> = {};
  // AMQP's timestamp is in seconds. Any header slows the broker, so this one is left out where the id says the same, and
  // from the answer to a request, whose caller sees only its body.
  const isAnswer = role === 'reply' && !replyPath && isTemporaryName(to.name) && !isSessionsTemporaryName(to.name);
  if (!isAnswer && timeInId(envelope.id) !== timestamp) headers['beanpost-timestamp'] = timestamp;
  for (const name in properties) {
    const value = properties[name];
    // Amqplib would try to write a huge whole number as a 64-bit integer.
    headers[name] = typeof value === 'number' && !Number.isSafeInteger(value) ? { '!': 'double', value } : value;
  }
  if (expiration !== undefined) {
    if (isRequest(envelope)) headers[REQUEST_HEADER] = Math.max(expiration - timestamp, 0);
    else headers['beanpost-expiration'] = expiration;
  }
  if (unitOfOrder !== undefined) headers['beanpost-unit'] = unitOfOrder;
  if (envelope.unitOfWork) {
    const { name, sequence, last = false } = envelope.unitOfWork;
    Object.assign(headers, { 'beanpost-work': name, 'beanpost-work-sequence': sequence, 'beanpost-work-last': last });
  }
  if (envelope.priority !== DEFAULT_PRIORITY) headers['beanpost-priority'] = envelope.priority;
  if (replayCount > 0) headers['beanpost-replays'] = replayCount;
  if (history)
    Object.assign(headers, { 'beanpost-attempts': history.attempts, 'beanpost-deliveries': history.deliveries });
  if (firstError) headers['beanpost-first-error'] = JSON.stringify(firstError);
  if (failure) headers['beanpost-failure'] = JSON.stringify(failure);
  if (via) headers['beanpost-via'] = via;
  if (replyPath) headers['beanpost-reply-path'] = replyPath;
  if (except) headers['beanpost-except'] = except;
  return headers;
}

/** `undefined` where only our own header, which consumers check, can say it. */
export function timeToLive({ expiration }: Envelope, now: number): number | undefined {
  return expiration === undefined || expiration - now > LONGEST_TTL
    ? undefined
    : Math.max(Math.ceil(expiration - now), 0);
}

/** Never throws, and gives an envelope that can be published again, whatever another program has sent. */
export function toEnvelope(message: Message, now: number): Envelope {
  const { properties } = message;
  const headers: Record<string, unknown> = properties.headers ?? {};
  const id = text(properties.messageId) ?? makeshiftId();
  const timestamp = count(headers['beanpost-timestamp']) ?? timestampOf(id, count(properties.timestamp)) ?? now;
  const firstError = errorOf(jsonOf(headers['beanpost-first-error']));
  const expired = message.fields.exchange === EXPIRY;
  const timeout = count(headers[REQUEST_HEADER]);
  const expiration = timeout === undefined ? count(headers['beanpost-expiration']) : timestamp + timeout;
  const life = properties.expiration === undefined ? undefined : count(Number(properties.expiration));
  const body = {
    payload: message.content,
    contentType: contentTypeOf(properties),
    compression: compressionNamed(properties.contentEncoding),
  };
  return createEnvelope(id, timestamp, body, {
    properties: propertiesOf(headers),
    type: text(properties.type),
    correlationId: text(properties.correlationId),
    replyTo: text(properties.replyTo),
    priority: Math.min(count(headers['beanpost-priority']) ?? count(properties.priority) ?? DEFAULT_PRIORITY, 9),
    // The broker does not say how much of another program's time to live is left.
    expiration: expired ? undefined : (expiration ?? (life ? now + life : undefined)),
    persistent: properties.deliveryMode === 2,
    unitOfOrder: text(headers['beanpost-unit']),
    unitOfWork: unitOfWorkOf(headers),
    replayCount: count(headers['beanpost-replays']),
    firstError: expired ? undefined : firstError,
    failure:
      failureOf(jsonOf(headers['beanpost-failure'])) ?? (expired ? expiryOf(headers, firstError, now) : undefined),
    via: textList(headers['beanpost-via']),
    replyPath: textList(headers['beanpost-reply-path']),
  });
}

/** Whether its sender has kept it from this subscription. */
export function isKeptFrom(subscription: string, { properties: { headers } }: Message): boolean {
  const except: unknown = headers?.['beanpost-except'];
  return Array.isArray(except) && except.includes(subscription);
}

const NO_HISTORY: History = { attempts: 0, deliveries: 0 };

export function historyOf({ properties: { headers }, fields }: Message): History {
  const attempts = count(headers?.['beanpost-attempts']);
  if (attempts === undefined || fields.exchange === EXPIRY) return NO_HISTORY;
  return { attempts, deliveries: count(headers?.['beanpost-deliveries']) ?? attempts };
}

/** How often this queue has handed the message out before. Classic queues do not count. */
export function returnsOf({ properties: { headers }, fields }: Message): number | undefined {
  return fields.redelivered ? (count(headers?.['x-acquired-count']) ?? count(headers?.['x-delivery-count'])) : 0;
}

function text(value: unknown): string | undefined {
  return value !== undefined && isHeaderText(value) ? value : undefined;
}

function count(value: unknown): number | undefined {
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) : undefined;
}

function textList(value: unknown): string[] | undefined {
  return Array.isArray(value) ? value.slice(0, LIMITS.bridgeHops).filter((item) => isHeaderText(item)) : undefined;
}

/** A missing number is kept as 0, for the destination that gathers the parts to refuse. */
function unitOfWorkOf(headers: Record<string, unknown>): UnitOfWork | undefined {
  const name = text(headers['beanpost-work']);
  if (name === undefined) return undefined;
  return {
    name,
    sequence: count(headers['beanpost-work-sequence']) ?? 0,
    last: headers['beanpost-work-last'] === true,
  };
}

/** The standard says seconds, but many senders write milliseconds. */
function timestampOf(id: string, stamp: number | undefined): number | undefined {
  if (stamp === undefined || stamp >= 1e11) return stamp;
  const exact = timeInId(id);
  return exact !== undefined && Math.floor(exact / 1000) === stamp ? exact : stamp * 1000;
}

/** Spring and Celery put the charset in `contentEncoding`. */
function contentTypeOf({ contentType, contentEncoding }: Message['properties']): string | undefined {
  const type = text(contentType);
  if (!type || !contentEncoding || /charset/i.test(type) || !/^(utf|iso|windows|us-ascii|latin)/i.test(contentEncoding))
    return type;
  return text(`${type}; charset=${contentEncoding}`) ?? type;
}

/** A header that is no property value becomes text. Those past the limits on properties are left out, and counted. */
function propertiesOf(headers: Record<string, unknown>): Record<string, PropertyValue> | undefined {
  let properties: Record<string, PropertyValue> | undefined;
  let room: number = LIMITS.propertiesSize;
  for (const name in headers) {
    if (isReservedProperty(name) || !isHeaderText(name)) continue;
    const value = propertyValue(headers[name]);
    if (value === undefined) continue;
    properties ??= {};
    if (propertySize(name, value) > room) properties[LEFT_OUT] = Number(properties[LEFT_OUT] ?? 0) + 1;
    else {
      room -= propertySize(name, value);
      properties[name] = value;
    }
  }
  return properties;
}

function propertyValue(value: unknown): PropertyValue | undefined {
  if (value === null || value === undefined) return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'string' || typeof value === 'boolean') return value;
  if (Buffer.isBuffer(value)) return value.toString('base64');
  return isPlainObject(value) && value['!'] === 'timestamp' ? propertyValue(value.value) : JSON.stringify(value);
}

function jsonOf(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value) : undefined;
  } catch {
    return undefined;
  }
}

function errorOf(value: unknown): ErrorDetails | undefined {
  return isPlainObject(value) ? describeError(value) : undefined;
}

function failureOf(value: unknown): Failure | undefined {
  if (!isPlainObject(value) || !isHeaderText(value.reason) || !isHeaderText(value.origin)) return undefined;
  return {
    reason: value.reason as Failure['reason'],
    origin: value.origin,
    attempts: count(value.attempts) ?? 0,
    timestamp: count(value.timestamp) ?? 0,
    error: describeError(value.error),
    firstError: errorOf(value.firstError),
  };
}

/** For a message that the broker expired, from the record that the broker adds. */
function expiryOf(headers: Record<string, unknown>, firstError: ErrorDetails | undefined, now: number): Failure {
  const [death] = (Array.isArray(headers['x-death']) ? headers['x-death'] : []) as { queue?: unknown }[];
  return {
    reason: 'expired',
    origin: withoutPartition(text(death?.queue) ?? ''),
    attempts: count(headers['beanpost-attempts']) ?? 0,
    timestamp: count(headers['beanpost-expiration']) ?? now,
    error: EXPIRED_ERROR,
    firstError,
  };
}

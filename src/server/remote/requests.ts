import { z } from 'zod';
import { destinationSpecSchema } from '../../core/destination.js';
import { type DestinationSpec, isTemporaryName } from '../../core/destination-spec.js';
import { errorSchema, headerShape, timeSchema } from '../../core/header-schemas.js';
import { LIMITS } from '../../core/limits.js';
import type { Envelope, Payload } from '../../core/message.js';
import {
  flag,
  HEADER_TEXT,
  headerText,
  invalidOption,
  isHeaderText,
  oneOf,
  optionsOf,
  parseOptions,
  valueThat,
  wholeNumber,
} from '../../core/options.js';
import { copyProperties } from '../../core/properties.js';
import { PAUSES } from '../../provider/pauses.js';
import type { Outgoing, Retry } from '../../provider/provider.js';
import { type Calls, checkBodySize, MOST_DECLARED } from '../../provider/remote/protocol.js';
import { envelopeOf, type WireHeaders } from '../../provider/remote/wire-message.js';

/* Checks the values in a client's items. A bad one is refused like a bad option, and the connection goes on. */

const OWNER = 'The server';
const LONGEST_KEY = 2048;
const MOST_EXCEPTIONS = 10_000;

/** Bounds on what a schema is shown, since each fault that it finds costs far more than its few bytes. */
const MOST_VALUES = 16_384;
const DEEPEST = 32;
/** A message from RabbitMQ is limited only by its properties' size, and has one more that counts those left out. */
const PROPERTY_LIMITS = { propertyCount: MOST_VALUES, propertiesSize: LIMITS.propertiesSize + 64 };
const HIGHEST_TALLY = 2 ** 31;

/** Whoever gets the message next must be able to add to it. */
const tally = wholeNumber(0).transform((value) => Math.min(value, HIGHEST_TALLY));

/** It takes whatever another program's message may have, or a bridge could not bring one, nor a worker park it. */
const headersSchema = optionsOf({
  ...headerShape,
  expiration: z.number().min(0).optional(),
  replayCount: tally.optional(),
  unitOfWork: optionsOf({ name: headerText, sequence: wholeNumber(0), last: flag.optional() }).optional(),
  failure: headerShape.failure
    .unwrap()
    .extend({ reason: headerText, origin: headerText.or(z.literal('')) })
    .optional(),
  contentType: headerText.optional(),
  firstError: errorSchema.optional(),
});

const extrasSchema = optionsOf({
  replyTo: destinationSpecSchema.optional(),
  due: timeSchema.optional(),
  deduplicate: flag.optional(),
  key: valueThat<string>((key) => isHeaderText(key, LONGEST_KEY), 'short text').optional(),
  except: z.array(headerText).max(MOST_EXCEPTIONS).optional(),
});

const retrySchema = optionsOf({ delay: timeSchema, attempts: tally, firstError: errorSchema.optional() });

const subscriptionSchema = optionsOf({
  kind: z.literal('subscription'),
  name: headerText,
  topic: destinationSpecSchema.refine(({ kind }) => kind === 'topic'),
  durable: flag,
  selector: z.string().optional(),
}).refine(({ name, topic, durable }) => (isTemporaryName(name) ? !durable : name.startsWith(`${topic.name}.`)));

const count = wholeNumber(0);
const range = optionsOf({ cursor: z.string().max(64).optional(), limit: wholeNumber(1, 100_000) });
const named = z.tuple([headerText]);
const none = z.tuple([]);

const callSchemas: Record<keyof Calls, z.ZodType<unknown[]>> = {
  declare: z.tuple([z.array(z.union([destinationSpecSchema, subscriptionSchema])).max(MOST_DECLARED)]),
  remove: z.tuple([headerText, flag, flag]),
  consume: z.tuple([
    count,
    optionsOf({ name: headerText, selector: z.string().optional(), exclusive: flag, parksIn: headerText.optional() }),
  ]),
  isExpecting: z.tuple([count]),
  close: z.tuple([count]),
  recordAttempts: z.tuple([count, tally]),
  pause: z.tuple([optionsOf({ name: headerText, pauses: z.array(oneOf(...PAUSES)).max(PAUSES.length), isOn: flag })]),
  list: none,
  stats: named,
  oldest: named,
  storage: none,
  browse: z.tuple([headerText, range, optionsOf({ snapshot: oneOf('all', 'current').optional() })]),
  withdraw: z.tuple([headerText, range]),
  leave: none,
};

export function isCall(name: string): name is keyof Calls {
  return Object.hasOwn(callSchemas, name);
}

export function checkParameters(name: keyof Calls, given: unknown): unknown[] {
  return check(callSchemas[name], given);
}

export function isRole(role: string): role is Outgoing['role'] {
  return role === 'send' || role === 'forward' || role === 'move' || role === 'reply';
}

export function checkDestination(given: unknown): DestinationSpec {
  return check(destinationSpecSchema, given);
}

export function checkEnvelope(
  id: string,
  timestamp: number,
  payload: Payload,
  given: unknown,
  maxBodySize: number,
): Envelope {
  if (!isHeaderText(id)) throw invalidOption(OWNER, `a message's id must be ${HEADER_TEXT}`);
  if (Math.abs(timestamp) > Number.MAX_SAFE_INTEGER)
    throw invalidOption(OWNER, "a message's timestamp is out of range");
  checkBodySize(payload, maxBodySize);
  if (given === undefined) return envelopeOf(id, timestamp, payload);
  const headers = check(headersSchema, given);
  headers.properties &&= copyProperties(OWNER, headers.properties, PROPERTY_LIMITS);
  return envelopeOf(id, timestamp, payload, headers as WireHeaders);
}

export function checkExtras(given: unknown): z.output<typeof extrasSchema> {
  return check(extrasSchema, given);
}

export function checkRetry(given: unknown): Pick<Retry, 'delay' | 'attempts' | 'firstError'> {
  const { delay, attempts, firstError } = check(retrySchema, given);
  return { delay, attempts, firstError };
}

function check<T>(schema: z.ZodType<T>, given: unknown): T {
  if (countValues(given, 0) > MOST_VALUES) throw invalidOption(OWNER, 'a value has too many parts, or too many levels');
  return parseOptions(OWNER, schema, given);
}

function countValues(value: unknown, depth: number): number {
  if (typeof value !== 'object' || value === null) return 1;
  if (depth > DEEPEST) return Number.POSITIVE_INFINITY;
  return Object.values(value).reduce((sum: number, each) => sum + countValues(each, depth + 1), 1);
}

import { z } from 'zod';
import { errorSchema, headerShape } from '../../core/header-schemas.js';
import { LIMITS } from '../../core/limits.js';
import type { Envelope, Payload } from '../../core/message.js';
import {
  flag,
  HEADER_TEXT,
  headerText,
  invalidOption,
  isHeaderText,
  optionsOf,
  parseOptions,
  wholeNumber,
} from '../../core/options.js';
import { copyProperties } from '../../core/properties.js';
import { envelopeOf, type WireHeaders } from './wire-message.js';

/* Checks the values in a frame whose writer is not trusted. A bad one is refused like a bad option. */

const OWNER = 'What was sent';
/** Bounds on what a schema is shown, since each fault that it finds costs far more than its few bytes. */
const MOST_VALUES = 16_384;
const DEEPEST = 32;
/** A message from RabbitMQ is limited only by its properties' size, and has one more that counts those left out. */
const PROPERTY_LIMITS = { propertyCount: MOST_VALUES, propertiesSize: LIMITS.propertiesSize + 64 };
const HIGHEST_TALLY = 2 ** 31;

/** Whoever gets the message next must be able to add to it. */
export const tally: z.ZodType<number> = wholeNumber(0).transform((value) => Math.min(value, HIGHEST_TALLY));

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

export function checkEnvelope(id: string, timestamp: number, payload: Payload, given: unknown): Envelope {
  if (!isHeaderText(id)) throw invalidOption(OWNER, `a message's id must be ${HEADER_TEXT}`);
  if (Math.abs(timestamp) > Number.MAX_SAFE_INTEGER)
    throw invalidOption(OWNER, "a message's timestamp is out of range");
  if (given === undefined) return envelopeOf(id, timestamp, payload);
  const headers = check(headersSchema, given);
  headers.properties &&= copyProperties(OWNER, headers.properties, PROPERTY_LIMITS);
  return envelopeOf(id, timestamp, payload, headers as WireHeaders);
}

export function check<T>(schema: z.ZodType<T>, given: unknown): T {
  if (countValues(given, 0) > MOST_VALUES) throw invalidOption(OWNER, 'a value has too many parts, or too many levels');
  return parseOptions(OWNER, schema, given);
}

function countValues(value: unknown, depth: number): number {
  if (typeof value !== 'object' || value === null) return 1;
  if (depth > DEEPEST) return Number.POSITIVE_INFINITY;
  return Object.values(value).reduce((sum: number, each) => sum + countValues(each, depth + 1), 1);
}

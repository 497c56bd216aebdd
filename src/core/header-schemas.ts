import { z } from 'zod';
import { isPlainObject } from './body/json.js';
import { priorityOption } from './destination.js';
import { describeError, type ErrorDetails } from './failure.js';
import { LIMITS } from './limits.js';
import { flag, headerText, oneOf, optionsOf, valueThat, wholeNumber } from './options.js';

/* For messages that come whole from outside: the lines of an import, and the sends of a remote client. */

export const timeSchema: z.ZodNumber = z
  .number({ error: 'must be milliseconds since the epoch' })
  .min(0)
  .max(Number.MAX_SAFE_INTEGER);

export const errorSchema: z.ZodType<ErrorDetails> = z.unknown().transform(describeError);

const texts = z.array(headerText, { error: 'must be a list' }).max(LIMITS.bridgeHops).readonly();

/** `properties` is still to be put through `copyProperties`. */
export const headerShape = {
  type: headerText.optional(),
  correlationId: headerText.optional(),
  replyTo: headerText.optional(),
  priority: priorityOption.optional(),
  persistent: flag.optional(),
  expiration: timeSchema.optional(),
  unitOfOrder: headerText.optional(),
  unitOfWork: optionsOf({
    name: headerText,
    sequence: wholeNumber(1, LIMITS.workParts),
    last: flag.optional(),
  }).optional(),
  properties: valueThat<object>(isPlainObject, 'an object').optional(),
  replayCount: wholeNumber(0).optional(),
  via: texts.optional(),
  replyPath: texts.optional(),
  failure: optionsOf({
    reason: oneOf('error', 'business', 'invalid', 'crash', 'expired'),
    origin: headerText,
    attempts: wholeNumber(0),
    timestamp: timeSchema,
    error: errorSchema,
    firstError: errorSchema.optional(),
  }).optional(),
  compression: oneOf('gzip', 'deflate', 'br').optional(),
};

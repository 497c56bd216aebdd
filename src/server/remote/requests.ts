import { z } from 'zod';
import { destinationSpecSchema } from '../../core/destination.js';
import { type DestinationSpec, isTemporaryName } from '../../core/destination-spec.js';
import { errorSchema, timeSchema } from '../../core/header-schemas.js';
import { flag, headerText, isHeaderText, oneOf, optionsOf, valueThat, wholeNumber } from '../../core/options.js';
import { check, tally } from '../../provider/frames/checks.js';
import { PAUSES } from '../../provider/pauses.js';
import type { Outgoing, Retry } from '../../provider/provider.js';
import { type Calls, MOST_DECLARED } from '../../provider/remote/protocol.js';

/* Checks the values in a client's items. A bad one is refused like a bad option, and the connection goes on. */

const LONGEST_KEY = 2048;
const MOST_EXCEPTIONS = 10_000;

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

export function checkExtras(given: unknown): z.output<typeof extrasSchema> {
  return check(extrasSchema, given);
}

export function checkRetry(given: unknown): Pick<Retry, 'delay' | 'attempts' | 'firstError'> {
  const { delay, attempts, firstError } = check(retrySchema, given);
  return { delay, attempts, firstError };
}

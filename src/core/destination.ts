import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { BodyFormat } from './body/body-format.js';
import type { Codec } from './body/codec.js';
import { quotaOption, thresholdOption } from './bounds-options.js';
import {
  type DestinationSpec,
  isSessionsTemporaryName,
  type ParkingPolicy,
  type Quota,
  type RabbitMqSettings,
  type SendSettings,
  SORT_HEADERS,
  type SortKey,
  type Threshold,
  withoutParkingSuffix,
} from './destination-spec.js';
import { type Duration, duration, positiveDuration } from './duration.js';
import { LIMITS } from './limits.js';
import {
  flag,
  hasMethods,
  headerText,
  invalidOption,
  isFunction,
  isHeaderText,
  oneOf,
  optionsOf,
  parseOptions,
  valueThat,
  wholeNumber,
} from './options.js';
import { type ProviderChoice, providerOption } from './provider-choice.js';

/** A destination or a queue's name; or `'log'` or `'discard'`, which delete the message. */
export type ParkingTarget = Destination | 'log' | 'discard' | (string & {});

export interface GatheringOptions {
  /** From the arrival of a unit's first part until its parts go to the expiration destination. Default: `'24h'`. */
  readonly timeout?: Duration | undefined;
}

export type Gathering = true | GatheringOptions;

export interface DestinationOptions<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply> {
  /** Types the body, and validates it at the send and again on receipt. Default: any body. */
  readonly schema?: z.ZodType<Body, Input> | undefined;
  /** Types and validates the answer to a request. Default: any answer. */
  readonly reply?: z.ZodType<Reply, ReplyInput> | undefined;
  /**
   * Messages of one unit are handled one at a time, in the order sent. A function names the unit from the body; with
   * `true`, each send names it. Default: no units.
   */
  readonly unitOfOrder?: true | ((body: NoInfer<Body>) => string | number | undefined) | undefined;
  /** Makes each unit of order a message group, which stays with one consumer for as long as that is open. Default: `false`. */
  readonly sticky?: boolean | undefined;
  /** Holds the parts of each unit of work until all have come, and delivers them as one list. Default: parts pass singly. */
  readonly unitOfWork?: Gathering | undefined;
  /** The order of delivery; ties go by arrival. Default: `[{ header: 'priority', order: 'desc' }]`. */
  readonly sort?: readonly SortKey[] | undefined;
  /** A send that does not fit waits, and is then refused. Default: no limit of its own. */
  readonly quota?: Quota | undefined;
  /** Default: none. */
  readonly threshold?: Threshold | undefined;
  /** For sends that leave these options out. Default: none. */
  readonly defaults?: SendSettings | undefined;
  /** Replace what a send says. They also apply to messages that are parked or bridged here. Default: none. */
  readonly overrides?: SendSettings | undefined;
  /** Where a message goes when it fails for good. Default: the queue `<name>.errors`. */
  readonly errorDestination?: ParkingTarget | undefined;
  /** Where a message goes when it expires. Default: the queue `<name>.expired`. */
  readonly expirationDestination?: ParkingTarget | undefined;
  /** How long a sender's `id` is remembered, so that a repeated send is dropped. Default: `'1h'`. */
  readonly deduplicationWindow?: Duration | undefined;
  /** The largest encoded body, in bytes, before compression and after expansion. Default: 16 MiB. */
  readonly maxBodySize?: number | undefined;
  /** A body of more bytes than this is sent, held and stored as gzip. Default: none is. */
  readonly compressAbove?: number | undefined;
  /** Encodes bodies and replies. Default: strings as text, `Uint8Array`s as bytes, and the rest as JSON. */
  readonly codec?: Codec | undefined;
  /** Where the destination lives. Its error, expiration and reply destinations live there too. Default: the app's. */
  readonly provider?: ProviderChoice | undefined;
  /** Default: beanpost declares it, with 8 partitions if it has `unitOfOrder`. */
  readonly rabbitmq?: RabbitMqSettings | undefined;
}

declare const types: unique symbol;

/** A typed queue or topic. It holds no connection or state, so any number of apps can share one. */
export interface Destination<Body = unknown, Input = unknown, Reply = unknown, ReplyInput = unknown> {
  readonly kind: 'queue' | 'topic';
  readonly name: string;
  readonly [types]: { body: Body; input: Input; reply: Reply; replyInput: ReplyInput };
}

export interface Queue<Body = unknown, Input = unknown, Reply = unknown, ReplyInput = unknown>
  extends Destination<Body, Input, Reply, ReplyInput> {
  readonly kind: 'queue';
}

export interface Topic<Body = unknown, Input = unknown, Reply = unknown, ReplyInput = unknown>
  extends Destination<Body, Input, Reply, ReplyInput> {
  readonly kind: 'topic';
}

/** What a bean on the destination receives. */
export type Body<D extends Destination> = D[typeof types]['body'];
/** What a sender passes: the body before the schema's defaults and transforms. */
export type BodyInput<D extends Destination> = D[typeof types]['input'];
/** What a requester receives. */
export type Reply<D extends Destination> = D[typeof types]['reply'];
/** What a bean returns to answer a request. */
export type ReplyInput<D extends Destination> = D[typeof types]['replyInput'];

/** Each message goes to one consumer. With `unitOfWork`, parts are sent singly and received as a list. */
export function queue<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply>(
  name: string,
  options: DestinationOptions<Body, Input, Reply, ReplyInput> & { readonly unitOfWork: Gathering },
): Queue<Body[], Input, Reply, ReplyInput>;
/** Each message goes to one consumer. */
export function queue<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply>(
  name: string,
  options?: DestinationOptions<Body, Input, Reply, ReplyInput>,
): Queue<Body, Input, Reply, ReplyInput>;
export function queue(name: string, options?: unknown): unknown {
  return new DestinationDefinition('queue', name, options);
}

/** Each message goes to every subscription. With `unitOfWork`, parts are sent singly and received as a list. */
export function topic<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply>(
  name: string,
  options: DestinationOptions<Body, Input, Reply, ReplyInput> & { readonly unitOfWork: Gathering },
): Topic<Body[], Input, Reply, ReplyInput>;
/** Each message goes to every subscription. */
export function topic<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply>(
  name: string,
  options?: DestinationOptions<Body, Input, Reply, ReplyInput>,
): Topic<Body, Input, Reply, ReplyInput>;
export function topic(name: string, options?: unknown): unknown {
  return new DestinationDefinition('topic', name, options);
}

const NAME_RULE = `1 to ${LIMITS.destinationName} bytes of text, with no control characters or spaces at its ends, that does not start with "amq." or "beanpost."`;

function isName(value: unknown): value is string {
  const fits = typeof value === 'string' && isHeaderText(withoutParkingSuffix(value), LIMITS.destinationName);
  return fits && !/\p{Cc}|^\s|\s$|^(amq|beanpost)\./u.test(value);
}

export const destinationName: z.ZodType<string> = valueThat(isName, NAME_RULE);

export const destinationOption: z.ZodType<DestinationDefinition> = valueThat(
  (value) => value instanceof DestinationDefinition,
  'a destination made by queue() or topic()',
);

export const parkingOption: z.ZodType<ParkingPolicy> = valueThat<DestinationDefinition | string>(
  (value) => value instanceof DestinationDefinition || isName(value),
  `a destination, the name of a queue, 'log' or 'discard'`,
)
  .refine((target) => typeof target === 'string' || target.spec.gathersFor === undefined, {
    error: 'cannot have "unitOfWork", which could refuse a part that has nowhere else to go',
  })
  .transform((target): ParkingPolicy => {
    if (typeof target !== 'string') return target.spec;
    return target === 'log' || target === 'discard' ? target : { kind: 'queue', name: target };
  });

const zodSchema = valueThat<z.ZodType>((value) => value instanceof z.core.$ZodType, 'a zod 4 schema');

const MOST_SORT_KEYS = 32;

const sortKey = optionsOf({
  header: oneOf(...SORT_HEADERS).optional(),
  property: headerText.optional(),
  order: oneOf('asc', 'desc').optional(),
}).refine((key) => (key.header === undefined) !== (key.property === undefined), {
  error: 'must name one "header" or one "property"',
}) as z.ZodType<SortKey>;

const rabbitMqSettings = optionsOf({
  existing: flag.optional(),
  exchange: headerText.optional(),
  routingKey: valueThat<string>((value) => value === '' || isHeaderText(value), 'text of up to 255 bytes').optional(),
  partitions: wholeNumber(1, 256).optional(),
  pack: flag.optional(),
}).refine(({ existing, exchange, routingKey }) => existing || (exchange ?? routingKey) === undefined, {
  error: 'must have { existing: true } to name an exchange or routing key',
});

export const priorityOption: z.ZodNumber = wholeNumber(0, 9);

const sendSettings = optionsOf({
  priority: priorityOption.optional(),
  timeToLive: duration.optional(),
  delay: duration.optional(),
  persistent: flag.optional(),
}).refine(({ delay, timeToLive }) => !delay || !timeToLive || delay < timeToLive, {
  error: 'must have a "timeToLive" that is longer than its "delay"',
});

const DEFAULT_GATHERING_TIME = 24 * 60 * 60 * 1000;

const gathering = z.preprocess(
  (given) => (given === true ? {} : given),
  optionsOf({ timeout: positiveDuration.default(DEFAULT_GATHERING_TIME) }),
);

/** For a spec that comes from another process. */
export const destinationSpecSchema: z.ZodType<DestinationSpec> = optionsOf({
  kind: oneOf('queue', 'topic'),
  name: headerText,
  ordered: z.literal(true).optional(),
  sort: z.array(sortKey).max(MOST_SORT_KEYS).optional(),
  sticky: z.literal(true).optional(),
  gathersFor: positiveDuration.optional(),
  quota: quotaOption.optional(),
  threshold: thresholdOption.optional(),
  defaults: sendSettings.optional(),
  overrides: sendSettings.optional(),
  expiresTo: z.union([oneOf('log', 'discard'), z.lazy(() => destinationSpecSchema)]).optional(),
  deduplicationWindow: positiveDuration.optional(),
  rabbitmq: rabbitMqSettings.optional(),
});

const destinationOptions = optionsOf({
  schema: zodSchema.optional(),
  reply: zodSchema.optional(),
  unitOfOrder: valueThat<true | ((body: unknown) => unknown)>(
    (value) => value === true || isFunction(value),
    'a function of the body, or true',
  ).optional(),
  sort: z
    .array(sortKey, { error: `must be a list of up to ${MOST_SORT_KEYS} sort keys` })
    .max(MOST_SORT_KEYS)
    .optional(),
  sticky: flag.optional(),
  unitOfWork: gathering.optional(),
  quota: quotaOption.optional(),
  threshold: thresholdOption.optional(),
  defaults: sendSettings.optional(),
  overrides: sendSettings.optional(),
  compressAbove: wholeNumber(0).optional(),
  errorDestination: parkingOption.optional(),
  expirationDestination: parkingOption.optional(),
  deduplicationWindow: positiveDuration.optional(),
  maxBodySize: wholeNumber(1, LIMITS.bodySize).default(LIMITS.defaultBodySize),
  provider: providerOption.optional(),
  rabbitmq: rabbitMqSettings.optional(),
  codec: valueThat<Codec>(
    (value) => hasMethods(value, 'encode', 'decode') && isHeaderText((value as Codec).contentType),
    'an object with contentType, encode() and decode()',
  ).optional(),
});

/** What stands behind a `Destination`: its options, checked and prepared once. */
export class DestinationDefinition {
  /** For errors: `queue "orders"`. */
  readonly label: string;
  readonly spec: DestinationSpec;
  readonly body: BodyFormat;
  readonly reply: BodyFormat;
  readonly unitOf: ((body: unknown) => unknown) | undefined;
  readonly errorsTo: ParkingPolicy | undefined;
  readonly provider: ProviderChoice | undefined;

  constructor(
    readonly kind: 'queue' | 'topic',
    readonly name: string,
    given: unknown = {},
  ) {
    this.label = `${kind} ${JSON.stringify(String(name).slice(0, LIMITS.destinationName))}`;
    if (!isName(name) && !(isHeaderText(name) && isSessionsTemporaryName(name)))
      throw invalidOption(this.label, `a name must be ${NAME_RULE}`);
    const options = parseOptions(this.label, destinationOptions, given);
    for (const option of ['errorDestination', 'expirationDestination'] as const) {
      refuseParkingLoop(this.label, option, options[option], name);
      refuseOtherProvider(this.label, option, (given as DestinationOptions)[option], options.provider);
    }
    if (options.sticky && !options.unitOfOrder) {
      throw invalidOption(this.label, '"sticky" keeps each unit of order with one consumer, so it needs "unitOfOrder"');
    }
    if (options.unitOfWork && options.unitOfOrder) {
      throw invalidOption(
        this.label,
        'a part of a unit of work has no unit of order; remove "unitOfWork" or "unitOfOrder"',
      );
    }
    this.spec = {
      kind,
      name,
      ordered: options.unitOfOrder ? true : undefined,
      sort: options.sort,
      sticky: options.sticky || undefined,
      gathersFor: options.unitOfWork?.timeout,
      quota: options.quota,
      threshold: options.threshold,
      defaults: options.defaults,
      overrides: options.overrides,
      expiresTo: options.expirationDestination,
      deduplicationWindow: options.deduplicationWindow,
      rabbitmq: options.rabbitmq,
    };
    const { schema, reply, codec, maxBodySize: maxSize, compressAbove, unitOfWork } = options;
    this.body = new BodyFormat(this.label, 'body', {
      schema,
      codec,
      maxSize,
      compressAbove,
      gathers: unitOfWork !== undefined,
    });
    this.reply = new BodyFormat(this.label, 'reply', { schema: reply, codec, maxSize });
    this.unitOf = options.unitOfOrder === true ? undefined : options.unitOfOrder;
    this.errorsTo = options.errorDestination;
    this.provider = options.provider;
  }
}

export function refuseParkingLoop(
  owner: string,
  option: string,
  policy: ParkingPolicy | undefined,
  name: string,
): void {
  if (typeof policy === 'object' && policy.name === name) {
    throw invalidOption(owner, `option "${option}" names "${name}" itself, which would loop; choose another queue`);
  }
}

/** A move or a reply is committed together with its message's receipt, so both are on one provider. */
export function refuseOtherProvider(
  owner: string,
  option: string,
  target: unknown,
  provider: ProviderChoice | undefined,
): void {
  if (!(target instanceof DestinationDefinition) || target.provider === undefined) return;
  if (Array.isArray(provider) ? isDeepStrictEqual(target.provider, provider) : target.provider === provider) return;
  throw invalidOption(owner, `option "${option}" names another provider; give both the same, and bridge from there`);
}

export function definitionOf(owner: string, destination: unknown): DestinationDefinition {
  if (destination instanceof DestinationDefinition) return destination;
  const hint = typeof destination === 'string' ? `, such as queue(${JSON.stringify(destination)})` : '';
  throw invalidOption(owner, `the destination must be made by queue() or topic()${hint}`);
}

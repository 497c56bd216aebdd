import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { BodyFormat } from './body/body-format.js';
import type { Codec } from './body/codec.js';
import {
  type DestinationSpec,
  type ParkingPolicy,
  type Quota,
  type RabbitMqSettings,
  SORT_HEADERS,
  type SortKey,
  withoutParkingSuffix,
} from './destination-spec.js';
import { type Duration, positiveDuration } from './duration.js';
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
  /** The order of delivery; ties go by arrival. Default: `[{ header: 'priority', order: 'desc' }]`. */
  readonly sort?: readonly SortKey[] | undefined;
  /** A send that does not fit is refused. Default: no limit. */
  readonly quota?: Quota | undefined;
  /** Where a message goes when it fails for good. Default: the queue `<name>.errors`. */
  readonly errorDestination?: ParkingTarget | undefined;
  /** Where a message goes when it expires. Default: the queue `<name>.expired`. */
  readonly expirationDestination?: ParkingTarget | undefined;
  /** How long a sender's `id` is remembered, so that a repeated send is dropped. Default: `'1h'`. */
  readonly deduplicationWindow?: Duration | undefined;
  /** The largest encoded body, in bytes. Default: 16 MiB. */
  readonly maxBodySize?: number | undefined;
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

/** Each message goes to one consumer. */
export function queue<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply>(
  name: string,
  options?: DestinationOptions<Body, Input, Reply, ReplyInput>,
): Queue<Body, Input, Reply, ReplyInput> {
  return new DestinationDefinition('queue', name, options) as unknown as Queue<Body, Input, Reply, ReplyInput>;
}

/** Each message goes to every subscription. */
export function topic<Body = unknown, Input = Body, Reply = unknown, ReplyInput = Reply>(
  name: string,
  options?: DestinationOptions<Body, Input, Reply, ReplyInput>,
): Topic<Body, Input, Reply, ReplyInput> {
  return new DestinationDefinition('topic', name, options) as unknown as Topic<Body, Input, Reply, ReplyInput>;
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
).transform((target): ParkingPolicy => {
  if (typeof target !== 'string') return target.spec;
  return target === 'log' || target === 'discard' ? target : { kind: 'queue', name: target };
});

const zodSchema = valueThat<z.ZodType>((value) => value instanceof z.core.$ZodType, 'a zod 4 schema');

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
}).refine(({ existing, exchange, routingKey }) => existing || (exchange ?? routingKey) === undefined, {
  error: 'must have { existing: true } to name an exchange or routing key',
});

const destinationOptions = optionsOf({
  schema: zodSchema.optional(),
  reply: zodSchema.optional(),
  unitOfOrder: valueThat<true | ((body: unknown) => unknown)>(
    (value) => value === true || isFunction(value),
    'a function of the body, or true',
  ).optional(),
  sort: z.array(sortKey, { error: 'must be a list of sort keys' }).optional(),
  quota: optionsOf({ messages: wholeNumber(1).optional(), bytes: wholeNumber(1).optional() }).optional(),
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
    if (!isName(name)) throw invalidOption(this.label, `a name must be ${NAME_RULE}`);
    const options = parseOptions(this.label, destinationOptions, given);
    for (const option of ['errorDestination', 'expirationDestination'] as const) {
      refuseParkingLoop(this.label, option, options[option], name);
      refuseOtherProvider(this.label, option, (given as DestinationOptions)[option], options.provider);
    }
    this.spec = {
      kind,
      name,
      ordered: options.unitOfOrder ? true : undefined,
      sort: options.sort,
      quota: options.quota,
      expiresTo: options.expirationDestination,
      deduplicationWindow: options.deduplicationWindow,
      rabbitmq: options.rabbitmq,
    };
    this.body = new BodyFormat(this.label, 'body', options.schema, options.codec, options.maxBodySize);
    this.reply = new BodyFormat(this.label, 'reply', options.reply, options.codec, options.maxBodySize);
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

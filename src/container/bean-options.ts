import type { ServiceIdentifier } from 'inversify';
import { z } from 'zod';
import { type ParkingTarget, parkingOption } from '../core/destination.js';
import { type Duration, duration, positiveDuration } from '../core/duration.js';
import { flag, isFunction, oneOf, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import { type ProviderChoice, providerOption } from '../core/provider-choice.js';
import { type RedeliveryOptions, redeliveryOption } from '../session/redelivery.js';
import { type SourceOptions, sourceShape } from '../session/source.js';
import { type Resource, resourcesOption } from '../transaction/resource.js';
import { DEFAULT_TRANSACTION_TIMEOUT } from '../transaction/transaction.js';
import type { Context } from './context.js';

export type Handler = (body: unknown, context: Context) => unknown;

/** Wraps a bean's handler. It is called once per bean, at start; what it returns runs inside each transaction. */
export type Interceptor = (next: Handler, bean: { readonly name: string; readonly destination: string }) => Handler;

export interface BatchOptions {
  /** The most messages in a batch, up to 10,000. Default: 100. */
  readonly size?: number | undefined;
  /** How long the first message of a batch waits for more. Default: `'50ms'`. */
  readonly wait?: Duration | undefined;
}

export interface RateLimit {
  /** The most messages that this process starts in any span of `per`, retries included. */
  readonly messages: number;
  /** Default: `'1s'`. */
  readonly per?: Duration | undefined;
}

export interface BreakerOptions {
  /** How many different messages must fail in a row, by system errors, for delivery to be suspended. Default: 20. */
  readonly failures?: number | undefined;
  /** The wait before the first probe. It doubles each time. Default: `'1s'`. */
  readonly delay?: Duration | undefined;
  /** The longest wait between probes. Default: `'1m'`. */
  readonly maxDelay?: Duration | undefined;
  /** Also refuse new sends to the bean's destination meanwhile. Default: `false`. */
  readonly pauseProduction?: boolean | undefined;
}

/** The options of `@MessageDriven` that `createApp` can override. */
export interface BeanSettings extends SourceOptions {
  /** The most instances, and so the most messages handled at once. Default: 1. */
  readonly concurrency?: number | undefined;
  /** `onMessage` gets a list of bodies. An app can change the numbers, and not whether a bean has it. Default: none. */
  readonly batch?: BatchOptions | undefined;
  /** Default: none. */
  readonly rateLimit?: RateLimit | undefined;
  readonly redelivery?: RedeliveryOptions | undefined;
  /** Suspends delivery during an outage, so that the messages keep their attempts. Default: on. */
  readonly breaker?: BreakerOptions | false | undefined;
  /** After this, `ctx.signal` is aborted, the attempt fails and the handler's later sends are refused. Default: `'5m'`. */
  readonly timeout?: Duration | undefined;
  /**
   * - `'required'`: the handler's sends commit together with its receipt.
   * - `'none'`: each send leaves at once.
   * - `'bean'`: as `'none'`, and the handler groups sends itself with `ctx.transaction()`.
   *
   * Default: `'required'`.
   */
  readonly transaction?: 'required' | 'none' | 'bean' | undefined;
  /** Databases whose work commits with the message. With `transaction: 'bean'`, with each `ctx.transaction()`. Default: none. */
  readonly resources?: readonly Resource[] | undefined;
  /** Where this bean's failed messages go. Default: the destination's `errorDestination`. */
  readonly errorDestination?: ParkingTarget | undefined;
  /** Where it consumes, replies and parks. Its sends go to their own destinations' providers. Default: the destination's. */
  readonly provider?: ProviderChoice | undefined;
  /** The first is outermost; the app's own come before them. Default: none. */
  readonly interceptors?: readonly Interceptor[] | undefined;
}

export interface BeanOptions<Ids extends readonly ServiceIdentifier[] = readonly ServiceIdentifier[]>
  extends BeanSettings {
  /** What to pass to the constructor. Default: what inversify's decorators or the emitted types say. */
  readonly inject?: Ids | undefined;
}

export const concurrencyOption: z.ZodNumber = wholeNumber(1, 100_000);

export const interceptorsOption: z.ZodType<Interceptor[]> = z.array(valueThat<Interceptor>(isFunction, 'a function'), {
  error: 'must be a list of functions',
});

export const injectOption: z.ZodType<ServiceIdentifier[]> = z.array(
  valueThat<ServiceIdentifier>(
    (id) => ['function', 'string', 'symbol'].includes(typeof id),
    'a class, string or symbol; if it is undefined, look for a circular import',
  ),
  { error: 'must be a list of classes, strings or symbols' },
);

const breakerOption = z.preprocess(
  (given) => (given === false ? undefined : given === true ? {} : given),
  optionsOf({
    failures: wholeNumber(2, 100_000).default(20),
    delay: positiveDuration.default(1_000),
    maxDelay: positiveDuration.default(60_000),
    pauseProduction: flag.default(false),
  }).optional(),
);

export const beanOptions = optionsOf({
  inject: injectOption.optional(),
  concurrency: concurrencyOption.default(1),
  ...sourceShape,
  batch: optionsOf({ size: wholeNumber(1, 10_000).default(100), wait: duration.default(50) }).optional(),
  rateLimit: optionsOf({ messages: wholeNumber(1, 1_000_000), per: positiveDuration.default(1_000) }).optional(),
  redelivery: redeliveryOption.prefault({}),
  breaker: breakerOption.prefault({}),
  timeout: positiveDuration.default(DEFAULT_TRANSACTION_TIMEOUT),
  transaction: oneOf('required', 'none', 'bean').default('required'),
  resources: resourcesOption.default([]),
  errorDestination: parkingOption.optional(),
  provider: providerOption.optional(),
  interceptors: interceptorsOption.default([]),
});

export type CheckedBeanOptions = z.output<typeof beanOptions>;

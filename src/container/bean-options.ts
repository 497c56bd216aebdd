import type { ServiceIdentifier } from 'inversify';
import { z } from 'zod';
import { destinationName, type ParkingTarget, parkingOption } from '../core/destination.js';
import { type Duration, duration, positiveDuration } from '../core/duration.js';
import { flag, isFunction, oneOf, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import { type ProviderChoice, providerOption } from '../core/provider-choice.js';
import { DEFAULT_TRANSACTION_TIMEOUT } from '../transaction/transaction.js';
import type { Context } from './context.js';

export type Handler = (body: unknown, context: Context) => unknown;

/** Wraps a bean's handler. It is called once per bean, at start; what it returns runs inside each transaction. */
export type Interceptor = (next: Handler, bean: { readonly name: string; readonly destination: string }) => Handler;

export interface RedeliveryOptions {
  /** Runs in all, the first included, so 1 means no retry. Default: 10. */
  readonly attempts?: number | undefined;
  /** The wait before the first retry. It doubles each time, plus up to 20% of jitter. Default: `'1s'`. */
  readonly delay?: Duration | undefined;
  /** The longest wait. Default: `'5m'`, or `delay` if that is longer. */
  readonly maxDelay?: Duration | undefined;
}

/** The options of `@MessageDriven` that `createApp` can override. */
export interface BeanSettings {
  /** The most instances, and so the most messages handled at once. Default: 1. */
  readonly concurrency?: number | undefined;
  /** On a topic, names the subscription. All instances and processes that use the name share it. Default: none. */
  readonly subscription?: string | undefined;
  /** On a topic, `false` receives only what is published while the bean runs. Default: `true`. */
  readonly durable?: boolean | undefined;
  readonly redelivery?: RedeliveryOptions | undefined;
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

const DEFAULT_MAX_DELAY = 5 * 60 * 1000;

const redelivery = optionsOf({
  attempts: wholeNumber(1).default(10),
  delay: duration.optional(),
  maxDelay: duration.optional(),
})
  .refine(({ delay = 0, maxDelay = delay }) => delay <= maxDelay, {
    error: 'must have a "maxDelay" of at least its "delay"',
  })
  .transform(({ attempts, delay, maxDelay = Math.max(delay ?? 0, DEFAULT_MAX_DELAY) }) => ({
    attempts,
    delay: delay ?? Math.min(1000, maxDelay),
    maxDelay,
  }));

export const beanOptions = optionsOf({
  inject: injectOption.optional(),
  concurrency: concurrencyOption.default(1),
  subscription: destinationName.optional(),
  durable: flag.optional(),
  redelivery: redelivery.prefault({}),
  timeout: positiveDuration.default(DEFAULT_TRANSACTION_TIMEOUT),
  transaction: oneOf('required', 'none', 'bean').default('required'),
  errorDestination: parkingOption.optional(),
  provider: providerOption.optional(),
  interceptors: interceptorsOption.default([]),
});

export type CheckedBeanOptions = z.output<typeof beanOptions>;
export type Redelivery = CheckedBeanOptions['redelivery'];

export const DEFAULT_REDELIVERY: Redelivery = redelivery.parse({});

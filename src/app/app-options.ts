import type { Container } from 'inversify';
import type { Logger } from 'pino';
import { z } from 'zod';
import type { Blueprint } from '../admin/asyncapi.js';
import { type MessageLogOptions, messageLogOptions } from '../admin/message-log.js';
import { Bridge, defineBridge } from '../bridge/bridge-options.js';
import { type BeanEntry, defineBean } from '../container/bean-definition.js';
import { type Interceptor, interceptorsOption } from '../container/bean-options.js';
import type { Alert } from '../core/alerts.js';
import { type Destination, destinationOption } from '../core/destination.js';
import { type Duration, duration } from '../core/duration.js';
import { flag, hasMethods, isFunction, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import { providerOption } from '../core/provider-choice.js';
import type { ConnectionEvent, Provider } from '../provider/provider.js';
import { type HttpOptions, httpOptions } from '../server/http-options.js';
import { type ProducerPoolOptions, producerPoolOptions } from '../session/producer-pool.js';
import { type Resource, resourceList } from '../transaction/resource.js';

export interface AppOptions {
  /**
   * `'file:<directory>'`, `'memory:'`, `'postgres://…'`, `'ws://…'`, `'amqp://…'`, a list of either of the last two, or a
   * `Provider` made by `builtIn()`, `remote()` or `rabbitmq()`. Default: `BEANPOST_URL`, else `'file:.beanpost'`.
   */
  readonly provider?: Provider | string | readonly string[] | undefined;
  /** Default: none, for an app that only sends. */
  readonly beans?: readonly BeanEntry[] | undefined;
  /** Declared at start, beside the beans' own. Any other is declared by the first send to it. Default: none. */
  readonly destinations?: readonly Destination[] | undefined;
  /** Checked and recovered at start, beside the beans' own. Any other is at its first use. Default: none. */
  readonly resources?: readonly Resource[] | undefined;
  /** Made by `bridge()`. Default: none. */
  readonly bridges?: readonly Bridge[] | undefined;
  /** Told when a connection or consumer is lost, blocked or back. Each event is logged too. Default: none. */
  readonly onConnectionEvent?: ((event: ConnectionEvent) => unknown) | undefined;
  /** Told of each kind of failure at once, and then at most every 30 minutes, with a count. Default: none. */
  readonly onAlert?: ((alert: Alert) => unknown) | undefined;
  /** Serves the console, the API, health and metrics. Default: none. */
  readonly http?: HttpOptions | undefined;
  /** Whether to make OpenTelemetry spans if a tracer provider is registered at start. Default: `true`. */
  readonly tracing?: boolean | undefined;
  /** A rotating log of each step of each message. Default: none. */
  readonly messageLog?: MessageLogOptions | undefined;
  /** Your inversify container. `Producer` is bound in it. Default: an empty one. */
  readonly container?: Container | undefined;
  /** Wrap every bean's handler; the first is outermost. Default: none. */
  readonly interceptors?: readonly Interceptor[] | undefined;
  /** A pino logger, or `false` for silence. Default: pino at level `info`, on standard output. */
  readonly logger?: Logger | false | undefined;
  readonly producers?: ProducerPoolOptions | undefined;
  /** The most open at once, of `transaction()` calls and transacted sessions. One more is refused. Default: 100,000. */
  readonly maxTransactions?: number | undefined;
  /** How long `stop()` lets running handlers finish. Default: `'20s'`. */
  readonly stopTimeout?: Duration | undefined;
  /** Call `stop()` on SIGTERM and SIGINT, and then let the signal end the process. Default: `false`. */
  readonly stopOnSignals?: boolean | undefined;
}

export interface StopOptions {
  /** How long running handlers may take to finish. Default: the app's `stopTimeout`. */
  readonly timeout?: Duration | undefined;
}

export function isContainer(value: unknown): value is Container {
  return hasMethods(value, 'bind', 'inspectCurrentPlan');
}

export const appOptions = optionsOf({
  provider: providerOption.optional(),
  bridges: z
    .array(z.instanceof(Bridge, { error: 'must be made by bridge()' }), { error: 'must be a list of bridges' })
    .default([]),
  onConnectionEvent: valueThat<(event: ConnectionEvent) => unknown>(isFunction, 'a function').optional(),
  onAlert: valueThat<(alert: Alert) => unknown>(isFunction, 'a function').optional(),
  http: httpOptions.optional(),
  tracing: flag.default(true),
  messageLog: messageLogOptions.optional(),
  beans: z.array(z.custom<BeanEntry>(), { error: 'must be a list of bean classes' }).default([]),
  destinations: z.array(destinationOption, { error: 'must be a list of destinations' }).default([]),
  resources: resourceList.default([]),
  container: valueThat<Container>(isContainer, 'a Container from inversify 8.3 or later').optional(),
  interceptors: interceptorsOption.default([]),
  logger: valueThat<Logger | false>(
    (value) => value === false || hasMethods(value, 'child', 'warn'),
    'a pino logger, or false',
  ).optional(),
  producers: producerPoolOptions.prefault({}),
  maxTransactions: wholeNumber(1).default(100_000),
  stopTimeout: duration.default(20_000),
  stopOnSignals: flag.default(false),
});

export const stopOptions = optionsOf({ timeout: duration.optional() });

export type CheckedAppOptions = z.output<typeof appOptions>;

/** What the options say that an app is made of. It opens nothing. */
export function blueprintOf({ destinations, beans, bridges }: CheckedAppOptions): Blueprint {
  return { destinations, beans: beans.map(defineBean), bridges: bridges.map(defineBridge) };
}

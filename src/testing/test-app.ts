import { Container, type ServiceIdentifier } from 'inversify';
import { App } from '../app/app.js';
import { type AppOptions, appOptions, type StopOptions, stopOptions } from '../app/app-options.js';
import type { StopReport } from '../app/runtime.js';
import {
  type Body,
  type BodyInput,
  type Destination,
  type DestinationDefinition,
  definitionOf,
  type Queue,
  type Reply,
  type Topic,
} from '../core/destination.js';
import { type Duration, duration, positiveDuration } from '../core/duration.js';
import { BeanpostError } from '../core/errors.js';
import type { Failure } from '../core/failure.js';
import { Faults } from '../core/faults.js';
import type { Envelope, Message } from '../core/message.js';
import { invalidOption, optionsOf, parseOptions } from '../core/options.js';
import { type ProviderChoice, providerOption } from '../core/provider-choice.js';
import { toMessage } from '../core/to-message.js';
import type { Gathered } from '../session/requester.js';
import type { GatherOptions, RequestOptions, SendOptions } from '../session/send-options.js';
import { findScope } from '../transaction/scope.js';
import { Pacer } from './pacer.js';
import { withoutReplaced } from './replier.js';
import type { TestBroker } from './test-broker.js';
import { TestBrokers } from './test-brokers.js';
import { type ErrorMatch, ThrownErrors } from './thrown-errors.js';
import { VirtualClock } from './virtual-clock.js';
import { Workload } from './workload.js';

/** As for `createApp`, but `logger` is `false` by default, and `http`, `messageLog` and `stopOnSignals` are ignored. */
export interface TestAppOptions extends AppOptions {
  /** The real time after which a wait for the app fails, and says what is pending. Default: `'4s'`. */
  readonly timeout?: Duration | undefined;
  /** The real time that `advance` and `stop` give a handler's own I/O before they move the clock. Default: `'500ms'`. */
  readonly patience?: Duration | undefined;
}

export interface SettledOptions {
  /** In real time. Default: the test app's `timeout`. */
  readonly timeout?: Duration | undefined;
}

export interface HistoryOptions {
  /** For the same destination elsewhere, as at the end of a bridge. Default: the destination's own. */
  readonly provider?: ProviderChoice | undefined;
}

/** If it was parked for being invalid, its `body` does not fit its type. */
export type ParkedMessage<Body = unknown> = Message<Body> & { readonly failure: Failure };

const testAppOptions = optionsOf({
  ...appOptions.shape,
  timeout: positiveDuration.default(4_000),
  patience: duration.default(500),
});
const settledOptions = optionsOf({ timeout: positiveDuration.optional() });
const historyOptions = optionsOf({ provider: providerOption.optional() });
const span = optionsOf({ duration });

/** Like `createApp`, with every provider in memory and a clock that moves only by `advance`. */
export function createTestApp(options: TestAppOptions = {}): TestApp {
  return new TestApp(options);
}

export class TestApp extends App {
  private readonly container: Container;
  private readonly brokers: TestBrokers;
  private readonly workload: Workload;
  private readonly pacer: Pacer;
  private readonly thrown: ThrownErrors;
  private hasReplaced = false;
  private ending: Promise<StopReport> | undefined;

  constructor(options: TestAppOptions) {
    const checked = parseOptions('createTestApp()', testAppOptions, options);
    const { timeout: _, patience: __, ...given } = options;
    const { container = new Container(), logger = false } = checked;
    const ignored = { http: undefined, messageLog: undefined, stopOnSignals: false };
    const noteActivity = (): void => pacer.noteActivity();
    const clock = new VirtualClock(noteActivity);
    const faults = new Faults();
    const brokers = new TestBrokers(noteActivity, checked.provider);
    const thrown = new ThrownErrors(faults);
    const workload = new Workload(() => this.runtime, brokers, faults, clock);
    const pacer = new Pacer(clock, workload, thrown, checked);
    super(
      { ...given, ...ignored, container, logger, beans: withoutReplaced(checked.beans) },
      { clock, faults, providers: brokers, observer: { delivered: noteActivity, committing() {} } },
    );
    this.container = container;
    this.brokers = brokers;
    this.workload = workload;
    this.pacer = pacer;
    this.thrown = thrown;
  }

  /** Gives beans and services `standIn` in place of a service. Call it before `start()`; `stop()` undoes it. */
  replace<Service>(service: ServiceIdentifier<Service>, standIn: NoInfer<Partial<Service>>): this {
    if (this.runtime || this.ending)
      throw invalidOption('replace()', 'call it before start(), when the beans are given their services');
    if (!this.hasReplaced) this.container.snapshot();
    this.hasReplaced = true;
    this.container.rebind(service).toConstantValue(standIn as Service);
    return this;
  }

  /** Lets the errors that match, or all of them, be retried and parked without failing the test. */
  allowErrors(match?: ErrorMatch): this {
    this.thrown.allow(match);
    return this;
  }

  override async start(): Promise<void> {
    const starting = super.start();
    if (this.runtime && !this.ending) {
      this.runtime.links.onMishap = (mishap) => this.thrown.note(mishap);
      this.runtime.links.random = () => 0;
    }
    await starting;
  }

  /** Also rejects with an unexpected error that nothing has reported yet. The app has stopped even then. */
  override async stop(options: StopOptions = {}): Promise<StopReport> {
    this.ending ??= this.end(parseOptions('stop()', stopOptions, options));
    const report = await this.ending;
    const failure = this.thrown.takeFailure();
    if (failure) throw failure;
    return report;
  }

  /**
   * Resolves once nothing is running and nothing more would happen unless time passed. Delayed messages, and those that
   * nobody consumes, do not count. Rejects on an unexpected error, and on its timeout.
   */
  async settled(options: SettledOptions = {}): Promise<void> {
    const { timeout } = parseOptions('settled()', settledOptions, options);
    this.assertStarted();
    await this.pacer.settle(timeout);
  }

  /** Moves the clock from timer to timer, and at each lets the app do all that it can. Rejects on an unexpected error. */
  async advance(duration: Duration): Promise<void> {
    const checked = parseOptions('advance()', span, { duration });
    this.assertStarted();
    await this.pacer.advance(checked.duration);
  }

  /** The app's time, in milliseconds since the epoch. It starts at `Date.now()`. */
  now(): number {
    return this.pacer.clock.now();
  }

  /** Resolves once the clock has been advanced that far. It makes a replier or a stand-in slow. */
  async sleep(duration: Duration): Promise<void> {
    const checked = parseOptions('sleep()', span, { duration });
    await this.workload.noteSleep(new Promise((resolve) => this.pacer.clock.after(checked.duration, resolve)));
  }

  /** The bodies that it has accepted so far, in order, whether or not they have been consumed. */
  sent<D extends Destination>(destination: D, options?: HistoryOptions): SentBody<D>[] {
    const { definition, broker } = this.locate('sent()', destination, options);
    return broker.sentTo(definition.name).map((envelope) => {
      const body = bodyOf(definition, envelope);
      return (definition.body.settings.gathers && Array.isArray(body) ? body[0] : body) as SentBody<D>;
    });
  }

  /** The messages that have gone from it, or from its subscriptions, to an error or expiration destination. */
  parked<D extends Destination>(destination: D, options?: HistoryOptions): ParkedMessage<Body<D>>[] {
    const { definition, broker } = this.locate('parked()', destination, options);
    const envelopes = broker.parkedFrom(definition.name);
    return envelopes.map((each) => toMessage(each, bodyOf(definition, each), 1) as ParkedMessage<Body<D>>);
  }

  /** The system errors so far, allowed or not, as they were thrown. */
  errors(): unknown[] {
    return [...this.thrown.all];
  }

  override send<D extends Destination>(destination: D, body: BodyInput<D>, options?: SendOptions): Promise<string> {
    return this.attend(super.send(destination, body, options), 'send', destination);
  }

  override request<Q extends Queue>(queue: Q, body: BodyInput<Q>, options?: RequestOptions): Promise<Reply<Q>> {
    return this.attend(super.request(queue, body, options), 'request', queue);
  }

  override gather<T extends Topic>(topic: T, body: BodyInput<T>, options?: GatherOptions): Promise<Gathered<Reply<T>>> {
    return this.attend(super.gather(topic, body, options), 'request', topic);
  }

  private attend<T>(call: Promise<T>, kind: 'send' | 'request', destination: Destination): Promise<T> {
    if (findScope(() => true)) return call; // It is a handler's or a transaction's, rather than the test's.
    return this.pacer.attend(call, `A ${kind} to "${destination?.name}"`, kind === 'request');
  }

  private locate(
    owner: string,
    destination: Destination,
    options: HistoryOptions = {},
  ): { definition: DestinationDefinition; broker: TestBroker } {
    const definition = definitionOf(owner, destination);
    const { provider = definition.provider } = parseOptions(owner, historyOptions, options);
    return { definition, broker: this.brokers.choose(provider) };
  }

  private assertStarted(): void {
    if (!this.runtime) throw new BeanpostError('NOT_RUNNING', 'The app is not running. Await app.start() first.');
  }

  private async end(options: StopOptions): Promise<StopReport> {
    const stopping = super.stop(options);
    // What fails because its time was skipped, or because it was cut short, is no fault of the app's.
    const stopNoting = (): void => {
      if (this.runtime) this.runtime.links.onMishap = undefined;
    };
    await this.pacer.runUntil(stopping, stopNoting);
    if (this.hasReplaced) this.container.restore();
    return stopping;
  }
}

/** With `unitOfWork`, a part. */
export type SentBody<D extends Destination> =
  Body<D> extends readonly (infer Part)[] ? ([BodyInput<D>] extends [readonly unknown[]] ? Body<D> : Part) : Body<D>;

function bodyOf({ body }: DestinationDefinition, envelope: Envelope): unknown {
  try {
    return body.decode(envelope);
  } catch {
    return body.peek(envelope);
  }
}

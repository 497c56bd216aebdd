import type { Logger } from 'pino';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import { endsBy, type Timer } from '../core/clock.js';
import {
  type DestinationSpec,
  displayName,
  errorPolicy,
  type ParkingPolicy,
  RETURN_PREFIX,
  type Spec,
  temporaryName,
} from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import type { Environment } from '../provider/provider.js';
import type { Link, Links, Place } from '../session/link.js';
import { DEFAULT_REDELIVERY } from '../session/redelivery.js';
import { Settler } from '../session/settler.js';
import type { BridgeDefinition } from './bridge-options.js';
import { Crossing, markOf } from './crossing.js';
import { type Flow, Forwarder } from './forwarder.js';

export interface BridgeStatus {
  /** `<from> to <to>`. */
  readonly name: string;
  /** The queue or subscription that it reads. */
  readonly from: Place;
  readonly to: Place;
  /** Since the app started. */
  readonly forwarded: number;
  /** Why it is not forwarding, if it is not. */
  readonly problem: string | undefined;
}

/** A broker that refuses at once fails the start sooner than this. One that does not answer must not hold it up. */
const START_PATIENCE = 3_000;

/** One bridge in one app. It connects in the background, so the app can start and send while the far side is down. */
export class RunningBridge {
  readonly from: Link;
  readonly to: Link;
  private readonly log: Logger;
  private outward: Forwarder | undefined;
  private homeward: Forwarder | undefined;
  private fault: string | undefined = 'it is connecting';
  private readonly timers = new Set<Timer>();
  private stopping = false;

  constructor(
    readonly definition: BridgeDefinition,
    private readonly links: Links,
    private readonly environment: Environment,
    /** Declares what the app needs on that provider. */
    private readonly prepare: (link: Link) => Promise<void>,
  ) {
    const { name, from, to, guarantee } = definition;
    const owner = `Bridge from ${name}`;
    this.from = links.of(from.provider);
    this.to = links.of(to.provider);
    this.log = environment.log.child({ bridge: name });
    if (this.from === this.to && from.destination.name === to.destination.name) {
      throw invalidOption(owner, 'both ends are the same; write one as { destination, provider }');
    }
    if (from.destination.spec.ordered && !to.destination.spec.ordered) {
      throw invalidOption(
        owner,
        `"${to.destination.name}" would lose the order of units; give it { unitOfOrder: true }`,
      );
    }
    if (definition.selector && !this.from.provider.capabilities.selectiveConsumers) {
      const message = `${owner}: its source's provider cannot honour "selector" on a queue. Bridge from a topic, or give each kind of message its own queue.`;
      throw new BeanpostError('UNSUPPORTED', message);
    }
    if (guarantee === 'exactly-once' && !this.to.provider.capabilities.deduplication) {
      const wayOut = `Use 'at-least-once', and have the receiver drop repeats by id`;
      throw new BeanpostError(
        'UNSUPPORTED',
        `${owner}: 'exactly-once' needs a target that de-duplicates, and this one does not. ${wayOut}.`,
      );
    }
  }

  status(): BridgeStatus {
    const [unreachable] = [this.from, this.to].flatMap(({ provider }) =>
      this.outward ? provider.health().problems : [],
    );
    const problem = this.fault ?? unreachable ?? this.outward?.fault ?? this.homeward?.fault;
    const { name, source, to } = this.definition;
    const ends = { from: this.from.placeOf(displayName(source)), to: this.to.placeOf(to.destination.name) };
    return { name, ...ends, forwarded: this.outward?.forwarded ?? 0, problem };
  }

  /** Rejects on what waiting cannot mend, if a broker says so in time. */
  async start(): Promise<void> {
    const { clock } = this.environment;
    const first = this.connect();
    const answered = await endsBy(clock, clock.elapsed() + START_PATIENCE, first);
    const recovering = first.catch((error: unknown) => {
      if (answered && error instanceof BeanpostError && error.code !== 'CONNECTION_FAILED') throw error;
      this.keepTrying(() => this.connect(), error, 1);
    });
    if (answered) await recovering;
  }

  resume(): void {
    this.outward?.resume();
    this.homeward?.resume();
  }

  async stop(deadline: number): Promise<void> {
    this.stopping = true;
    for (const timer of this.timers) timer.cancel();
    await Promise.all([this.outward?.stop(deadline), this.homeward?.stop(deadline)]);
  }

  private async connect(): Promise<void> {
    const { from, to, source, guarantee } = this.definition;
    await this.prepare(this.from);
    await this.prepare(this.to);
    // A consumer that failed to start has taken a non-durable subscription with it.
    if (this.outward) await this.from.declare([source]);
    const [here, there] = await Promise.all([this.from.provider.identify(), this.to.provider.identify()]);
    const marks = {
      from: markOf(here, from.destination.name),
      to: markOf(there, to.destination.name),
    };
    // Durable where the requests are, so that their replies also outlive this process.
    const durable = this.from.provider.capabilities.durable;
    // The same in every run, and apart from that of any other bridge, which would not know the callers.
    const mark = markOf(here, `${displayName(source)}\n${to.destination.name}`);
    const returnQueue: DestinationSpec = {
      kind: 'queue',
      name: durable ? RETURN_PREFIX + mark : temporaryName(),
    };
    const crossing = new Crossing(this.definition, marks, returnQueue, this.environment.clock);
    const returnReplies = (): Promise<void> => this.returnReplies(returnQueue, crossing);
    if (!durable || (await this.to.provider.admin.stats(returnQueue.name))) await returnReplies();
    if (this.stopping) return;
    let returning = this.homeward !== undefined;
    // Known before it starts, so that a stop in the meantime keeps it from taking messages.
    this.outward = this.forwarder(this.from, source, this.to, errorPolicy(source, from.destination.errorsTo), {
      selector: this.definition.selector,
      target: to.destination.name,
      atMostOnce: guarantee === 'at-most-once',
      convert: (delivery) => {
        const outgoing = crossing.outward(delivery);
        if (outgoing?.replyTo && !returning) {
          returning = true;
          this.attempt(returnReplies, 1);
        }
        return outgoing;
      },
    });
    await this.outward.start();
    this.fault = undefined;
  }

  private async returnReplies(returnQueue: DestinationSpec, crossing: Crossing): Promise<void> {
    await this.homeward?.stop(0);
    await this.to.provider.declare([returnQueue]);
    const errorsTo = errorPolicy(this.definition.to.destination.spec, undefined);
    this.homeward = this.forwarder(this.to, returnQueue, this.from, errorsTo, {
      atMostOnce: false,
      convert: (delivery) => crossing.homeward(delivery),
    });
    if (!this.stopping) await this.homeward.start();
  }

  private forwarder(
    from: Link,
    source: Spec,
    to: Link,
    errorsTo: ParkingPolicy,
    how: Pick<Flow, 'selector' | 'target' | 'atMostOnce' | 'convert'>,
  ): Forwarder {
    const { clock } = this.environment;
    const { log } = this;
    const subject = {
      source,
      errorsTo,
      destination: this.definition.from.destination,
      options: { redelivery: DEFAULT_REDELIVERY },
    };
    const settler = new Settler(subject, from.provider, this.links, clock, log);
    return new Forwarder({ ...how, from: from.provider, source: source.name, to: to.provider, settler, clock, log });
  }

  private keepTrying(step: () => Promise<void>, cause: unknown, failures: number): void {
    if (this.stopping) return;
    const error = describeError(cause);
    this.fault = error.message;
    if (Number.isInteger(Math.log2(failures))) this.log.warn({ error }, 'the bridge is not connected; trying again');
    const timer = this.environment.clock.after(backoffDelay(RECOVERY_BACKOFF, failures), () => {
      this.timers.delete(timer);
      this.attempt(step, failures + 1);
    });
    this.timers.add(timer);
  }

  private attempt(step: () => Promise<void>, number: number): void {
    step().then(
      () => {
        this.fault = undefined;
      },
      (error: unknown) => this.keepTrying(step, error, number),
    );
  }
}

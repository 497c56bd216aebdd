import {
  isDurable,
  isTemporaryName,
  type Spec,
  type SubscriptionSpec,
  settingsOf,
} from '../../core/destination-spec.js';
import { formatDuration } from '../../core/duration.js';
import { selectorOf } from '../../selector/selector.js';
import type { Pauses } from '../pauses.js';
import type { Consumer, Delivery, Environment, Outgoing, Source } from '../provider.js';
import { Exclusivity } from './exclusivity.js';
import { Feed } from './feed.js';
import type { Scatter } from './hold.js';
import { isForeign, isPacked, partitionQueue, partitionsOf, withoutPartition } from './layout.js';
import { Notes } from './notes.js';
import { PrefetchGauge } from './prefetch.js';
import type { Routes } from './routes.js';
import type { Site } from './site.js';
import type { TapPlan } from './tap.js';
import { unsupported } from './unsupported.js';
import { isKeptFrom } from './wire.js';

export interface ConsumerParts {
  readonly environment: Environment;
  readonly routes: Routes;
  readonly pauses: Pauses;
  readonly consumerTimeout: number;
  readonly scatter: Scatter;
  site(): Site | undefined;
  publish(outgoing: Outgoing): Promise<void>;
  onClosed(consumer: RabbitConsumer): Promise<void>;
}

/** Consumes a queue or subscription: its plain queue and each of its partitions, in turn. */
export class RabbitConsumer implements Consumer {
  readonly feeds: readonly Feed[];
  acknowledged = 0;
  private readonly notes: Notes | undefined;
  private readonly stopWatching: () => void;
  private turn = 0;
  private asleep = false;
  private closing: Promise<void> | undefined;

  constructor(
    readonly spec: Spec,
    readonly source: Source,
    wake: () => void,
    private readonly parts: ConsumerParts,
  ) {
    const { environment, routes, pauses, site } = parts;
    const concurrency = source.concurrency ?? (() => 1);
    const longestHold = longestHoldOf(spec, source.timeout ?? 0, parts.consumerTimeout);
    const notes = isDurable(spec) ? new Notes(spec.name, environment, site, parts.publish) : undefined;
    const onReady = (): void => {
      if (!this.asleep) return;
      this.asleep = false;
      queueMicrotask(() => this.closing ?? wake());
    };
    let redeclaring: Promise<void> | undefined;
    const redeclare = (current: Site): Promise<void> => {
      if (!redeclaring) current.topology.forget();
      redeclaring ??= routes.declare(spec, current.topology).finally(() => {
        redeclaring = undefined;
      });
      return redeclaring;
    };
    const canBeLocked = !isTemporaryName(spec.name) && !isForeign(spec) && partitionsOf(spec) === 0;
    const admits = spec.kind === 'subscription' ? admissionTo(spec) : undefined;
    this.notes = notes;
    this.feeds = Array.from({ length: partitionsOf(spec) + 1 }, (_, index) => {
      const isPartition = index > 0;
      return new Feed({
        source: spec.name,
        isPartition,
        yields: isPartition && !settingsOf(spec).sticky,
        exclusivity: canBeLocked ? new Exclusivity(spec, source.exclusive === true) : undefined,
        admits,
        // A published retry would be overtaken by its unit, or outlive a queue that is not durable.
        longestRetry: isPartition || !isDurable(spec) ? longestHold : undefined,
        longestHold,
        notes,
        gauge: new PrefetchGauge(isPacked(spec) ? 1 : concurrency(), source.prefetch),
        scatter: parts.scatter,
        clock: environment.clock,
        environment,
        queue: () => (isPartition ? partitionQueue(spec.name, index - 1) : routes.nameOnBroker(spec.name)),
        // One that is not durable would expire with no consumer, so it keeps its channel.
        isSuspended: () => isDurable(spec) && this.isPaused,
        concurrency,
        site,
        redeclare,
        onReady,
        onAcknowledged: () => this.acknowledged++,
        onLost: (delivery) => source.onLost?.(delivery),
      });
    });
    this.stopWatching = pauses.watch(() => {
      for (const feed of this.feeds) feed.followPause();
      onReady();
    });
  }

  private get isPaused(): boolean {
    return this.parts.pauses.holds(this.spec, 'consumption');
  }

  next(): Delivery | undefined {
    const { feeds } = this;
    for (let tried = 0; tried < feeds.length && !this.closing && !this.isPaused; tried++) {
      this.turn = (this.turn + 1) % feeds.length;
      const delivery = feeds[this.turn]?.next();
      if (!delivery) continue;
      this.parts.environment.observer?.delivered(delivery);
      return delivery;
    }
    this.asleep = true;
    return undefined;
  }

  async isExpecting(): Promise<boolean> {
    if (this.isPaused) return false;
    return (await Promise.all(this.feeds.map((feed) => feed.isExpecting()))).includes(true);
  }

  close(): Promise<void> {
    this.closing ??= (async () => {
      this.stopWatching();
      await Promise.all(this.feeds.map((feed) => feed.close()));
      await this.notes?.close();
      await this.parts.onClosed(this);
    })();
    return this.closing;
  }
}

/** The broker cannot select, so consumers do. A retry or a replay is addressed to the subscription, and has passed already. */
function admissionTo({ name, selector: text }: SubscriptionSpec): TapPlan['admits'] {
  const selector = selectorOf(text);
  return (message, envelope) =>
    (!isKeptFrom(name, message) && selector?.matches(envelope) !== false) ||
    withoutPartition(message.fields.routingKey) === name;
}

/** How long a message may wait unacknowledged, and still run for the whole `timeout` before the broker takes it back. */
function longestHoldOf(spec: Spec, timeout: number, consumerTimeout: number): number {
  const margin = Math.min(consumerTimeout / 10, 30_000);
  if (timeout + margin * 2 <= consumerTimeout) return consumerTimeout - timeout - margin;
  throw unsupported(
    spec,
    `a bean's "timeout" of ${formatDuration(timeout)}, since it takes a message back after its consumer_timeout of ${formatDuration(consumerTimeout)}`,
    `Shorten "timeout", or raise the broker's limit and state it in rabbitmq({ urls, consumerTimeout })`,
  );
}

import type { Channel } from 'amqplib';
import type { Clock } from '../../core/clock.js';
import type { Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Envelope } from '../../core/message.js';
import type { Delivery, Page, ProviderAdmin, Range, Settlement, Stats } from '../provider.js';
import { closeChannel, inTime, watchChannel } from './connection.js';
import type { RabbitConsumer } from './consumer.js';
import { Handout, Hold, type Holder } from './hold.js';
import { Holds } from './holds.js';
import { isForeign, partitionsOf, queuesOf, unsupported } from './layout.js';
import type { Routes } from './routes.js';
import type { Site } from './site.js';

export interface AdminParts {
  readonly routes: Routes;
  readonly clock: Clock;
  readonly consumers: ReadonlySet<RabbitConsumer>;
  connectedSite(): Promise<Site>;
}

/** There is no looking without taking, so each page takes all the messages in front of it too. */
const DEEPEST = 10_000;
const PAGE_BYTES = 16 * 1024 * 1024;

export class RabbitAdmin implements ProviderAdmin {
  /** One look at a time, or each would miss what the other holds. */
  private lastLook: Promise<unknown> = Promise.resolve();

  constructor(private readonly parts: () => AdminParts) {}

  /** AMQP cannot list queues, so these are the ones that this process has declared. */
  async list(): Promise<string[]> {
    return [...this.parts().routes.declared.keys()];
  }

  async stats(name: string): Promise<Stats | undefined> {
    const { routes, connectedSite } = this.parts();
    const site = await connectedSite();
    const spec = routes.declared.get(name);
    const stats = spec?.kind === 'topic' ? undefined : await this.queueStats(site, name, spec);
    if (stats || (spec?.kind !== 'topic' && !(await site.caller.hasExchange(name)))) return stats;
    const subscriptions = [...routes.declared.values()].filter(
      (each) => each.kind === 'subscription' && each.topic.name === name,
    );
    const parts = await Promise.all(subscriptions.map((each) => this.queueStats(site, each.name, each)));
    const sum = (field: 'current' | 'pending' | 'consumers'): number =>
      parts.reduce((total, part) => total + (part?.[field] ?? 0), 0);
    return {
      kind: 'topic',
      current: sum('current'),
      pending: sum('pending'),
      total: Math.max(0, ...parts.map((part) => part?.total ?? 0)),
      bytes: undefined,
      consumers: sum('consumers'),
      subscriptions: subscriptions.map((each) => each.name),
    };
  }

  browse(name: string, range: Range): Promise<Page<Delivery>> {
    return this.look(name, range, undefined);
  }

  withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>> {
    return this.look(name, range, matches);
  }

  private async queueStats(
    { caller, topology }: Site,
    name: string,
    spec: Spec | undefined,
  ): Promise<Stats | undefined> {
    const { routes, consumers } = this.parts();
    const plain = await caller.checkQueue(routes.nameOnBroker(name));
    if (!plain) return undefined;
    let current = plain.messageCount;
    let pending = 0;
    let acknowledged = 0;
    const partitions = spec ? partitionsOf(spec) : await topology.countPartitions(name);
    for (const queue of queuesOf(name, partitions).slice(1))
      current += (await caller.checkQueue(queue))?.messageCount ?? 0;
    for (const consumer of consumers) {
      if (consumer.spec.name !== name) continue;
      acknowledged += consumer.acknowledged;
      for (const { tap } of consumer.feeds) {
        const held = tap ? tap.out + tap.lineup.resting : 0;
        pending += held;
        current += (tap?.holds.size ?? 0) - held;
      }
    }
    const total = current + pending + acknowledged;
    return {
      kind: spec?.kind ?? 'queue',
      current,
      pending,
      total,
      bytes: undefined,
      consumers: plain.consumerCount,
      subscriptions: [],
    };
  }

  private look(
    name: string,
    range: Range,
    matches: ((envelope: Envelope) => boolean) | undefined,
  ): Promise<Page<Delivery>> {
    const looking = this.lastLook.then(async () => {
      const skip = Number(range.cursor ?? 0);
      if (!/^\d{1,15}$/.test(range.cursor ?? '0')) {
        throw new BeanpostError('INVALID_OPTION', 'Option "cursor" must be the cursor of an earlier page.');
      }
      const site = await this.parts().connectedSite();
      await this.assertBrowsable(site, name);
      const { clock } = this.parts();
      const look = new Look(await inTime(clock, site.connection.consuming.createChannel()), clock);
      try {
        return { look, page: await look.take(name, skip, range.limit, matches) };
      } finally {
        await look.endIfSettled();
      }
    });
    this.lastLook = looking.then(
      ({ look }) => look.ended,
      () => {},
    );
    return looking.then(({ page }) => page);
  }

  private async assertBrowsable({ caller, topology }: Site, name: string): Promise<void> {
    const declared = this.parts().routes.declared.get(name);
    const spec = declared ?? { kind: 'queue', name };
    if (spec.kind === 'topic' || !(await caller.checkQueue(name))) {
      const hint = `If it is a topic, name one of its subscriptions, as "${name}.<subscription>"`;
      throw new BeanpostError('UNKNOWN_DESTINATION', `There is no queue "${name}". ${hint}.`);
    }
    if (partitionsOf(spec) > 0) {
      throw unsupported(
        spec,
        'browsing an ordered queue, which has a single active consumer',
        'Browse its error destination',
      );
    }
    if (isForeign(spec) || !(declared || (await topology.isOurs(name)))) {
      const what =
        "browsing a queue that this app has not declared, since each look counts towards the queue's delivery limit";
      throw unsupported(spec, what, 'If it is one of beanpost\'s, list it in "destinations"');
    }
  }
}

/** Takes messages on a channel of its own, and puts back in order those that nobody acknowledges. */
class Look implements Holder {
  readonly ended: Promise<void>;
  private readonly holds: Holds;
  private out = 0;

  constructor(
    private readonly channel: Channel,
    private readonly clock: Clock,
  ) {
    this.holds = new Holds(channel);
    this.ended = new Promise((resolve) => {
      watchChannel(channel, () => {
        for (const { handout } of this.holds) handout?.lose();
        resolve();
      });
    });
  }

  /** With `matches`, the cursor counts only the messages that stay. */
  async take(
    queue: string,
    skip: number,
    limit: number,
    matches: ((envelope: Envelope) => boolean) | undefined,
  ): Promise<Page<Delivery>> {
    const items: Handout[] = [];
    let passed = 0;
    let more = true;
    for (let bytes = 0; more && items.length < limit && bytes < PAGE_BYTES; ) {
      if (passed >= DEEPEST) {
        if (items.length > 0) break;
        throw unsupported(
          { kind: 'queue', name: queue },
          `looking past the first ${DEEPEST} messages`,
          'Replay or purge those first',
        );
      }
      const message = await inTime(this.clock, this.channel.get(queue));
      more = message !== false && message.fields.messageCount > 0;
      if (!message) break;
      const hold = new Hold(message, this.clock.now(), 0);
      this.holds.add(hold);
      const chosen = passed >= skip && (matches?.(hold.envelope) ?? true);
      if (!chosen || !matches) passed++;
      // An earlier look is no delivery.
      hold.interrupted = false;
      if (chosen) items.push(new Handout(hold, this, undefined));
      else hold.envelope = { ...hold.envelope, payload: '' };
      bytes += chosen ? message.content.length : 0;
    }
    if (matches) this.out = items.length;
    return { items, cursor: more ? String(passed) : undefined };
  }

  copyFor(): undefined {
    return undefined;
  }

  settle(hold: Hold, { kind }: Settlement): void {
    if (kind === 'acknowledge') this.holds.acknowledge(hold);
    this.out--;
    void this.endIfSettled();
  }

  async record(): Promise<void> {}

  async endIfSettled(): Promise<void> {
    if (this.out > 0) return;
    this.holds.flush();
    try {
      // At once, where a closed channel's messages would come back a moment later.
      if (this.holds.size > 0) this.channel.nackAll(true);
    } catch {
      // Already closed.
    }
    await closeChannel(this.channel, this.clock);
  }
}

import type { Clock } from '../../core/clock.js';
import { type Spec, withoutParkingSuffix } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Envelope } from '../../core/message.js';
import { RecentMap } from '../../core/recent-map.js';
import { readCursor } from '../cursor.js';
import type { Delivery, Page, ProviderAdmin, Range, Stats, View } from '../provider.js';
import { inTime } from './connection.js';
import type { RabbitConsumer } from './consumer.js';
import type { Scatter } from './hold.js';
import { isForeign, partitionsOf, queuesOf } from './layout.js';
import { DEEPEST, Look, type Search } from './look.js';
import type { Routes } from './routes.js';
import type { Site } from './site.js';
import type { Topology } from './topology.js';
import { unsupported } from './unsupported.js';

export interface AdminParts {
  readonly routes: Routes;
  readonly clock: Clock;
  readonly consumers: ReadonlySet<RabbitConsumer>;
  readonly scatter: Scatter;
  connectedSite(): Promise<Site>;
}

const UNKNOWN_BYTES = { bytes: undefined, pendingBytes: undefined, totalBytes: undefined };
const ANSWER_LIFE = 60_000;

export class RabbitAdmin implements ProviderAdmin {
  readonly kind = 'rabbitmq';
  readonly reach: number = DEEPEST;
  /** Asking for a queue that is not there puts an error in the broker's log, so the answer is kept for a while. */
  private readonly unpartitioned = new RecentMap<string, number>(10_000);
  /** How many the last look at each queue put back. */
  private readonly depths = new RecentMap<string, number>(10_000);
  /** One look at a time, or each would miss what the other holds. */
  private lastLook: Promise<unknown> = Promise.resolve();

  constructor(private readonly parts: () => AdminParts) {}

  /** AMQP cannot list queues, so these are the ones that this process has declared or sent to. */
  async list(): Promise<string[]> {
    return this.parts().routes.names();
  }

  /** Only what this process's consumers hold can be seen, which is the head of the queue. */
  async oldest(name: string): Promise<number | undefined> {
    const feeds = [...this.parts().consumers].flatMap(({ spec, feeds }) => (spec.name === name ? feeds : []));
    const times = feeds.flatMap(({ tap }) => tap?.holds.oldest?.envelope.timestamp ?? []);
    return times.length > 0 ? Math.min(...times) : undefined;
  }

  async storage(): Promise<undefined> {
    return undefined;
  }

  async stats(name: string): Promise<Stats | undefined> {
    const { routes, connectedSite } = this.parts();
    const site = await connectedSite();
    await this.lastLook;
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
      ...UNKNOWN_BYTES,
      consumers: sum('consumers'),
      subscriptions: subscriptions.map((each) => each.name),
    };
  }

  /** Resolves once the last look has put back or acknowledged all that it took. */
  async idle(): Promise<void> {
    await this.lastLook;
  }

  browse(name: string, range: Range, { matches, snapshot }: View = {}): Promise<Page<Delivery>> {
    return this.look(name, range, { matches, kind: snapshot ? 'snapshot' : 'browse' });
  }

  withdraw(name: string, range: Range, matches: (envelope: Envelope) => boolean): Promise<Page<Delivery>> {
    return this.look(name, range, { matches, kind: 'withdrawal' });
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
    const partitions = spec ? partitionsOf(spec) : await this.countPartitions(topology, name);
    for (const queue of queuesOf(name, partitions).slice(1))
      current += (await caller.checkQueue(queue))?.messageCount ?? 0;
    for (const consumer of consumers) {
      if (consumer.spec.name !== name) continue;
      acknowledged += consumer.acknowledged;
      for (const { tap } of consumer.feeds) {
        const held = tap ? tap.out + tap.lineup.resting : 0;
        pending += held;
        current += (tap?.messages.length ?? 0) - held;
      }
    }
    const total = current + pending + acknowledged;
    return {
      kind: spec?.kind ?? 'queue',
      current,
      pending,
      total,
      ...UNKNOWN_BYTES,
      consumers: plain.consumerCount,
      subscriptions: [],
    };
  }

  private async countPartitions(topology: Topology, name: string): Promise<number> {
    const now = this.parts().clock.elapsed();
    if ((this.unpartitioned.get(name) ?? 0) > now) return 0;
    const count = await topology.countPartitions(name);
    if (count === 0 && name !== withoutParkingSuffix(name)) this.unpartitioned.set(name, now + ANSWER_LIFE);
    return count;
  }

  private look(name: string, range: Range, search: Pick<Search, 'matches' | 'kind'>): Promise<Page<Delivery>> {
    const looking = this.lastLook.then(async () => {
      const [skip = 0, unseen] = readCursor(range.cursor);
      const site = await this.parts().connectedSite();
      await this.assertBrowsable(site, name);
      const { clock, scatter } = this.parts();
      const look = new Look(
        await inTime(clock, site.connection.consuming.createChannel()),
        name,
        site.caller,
        clock,
        scatter,
      );
      const putBack = this.depths.get(name) ?? 0;
      void look.ended.then(() => this.depths.set(name, look.depth));
      try {
        return { look, page: await look.take({ ...search, skip, unseen, putBack, limit: range.limit }) };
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

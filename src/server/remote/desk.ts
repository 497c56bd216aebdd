import { isDurable, isTemporaryName, RETURN_PREFIX, type Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { PauseChange } from '../../provider/pauses.js';
import type { Delivery, Page, Range, Stats, Storage, View } from '../../provider/provider.js';
import type { Calls } from '../../provider/remote/protocol.js';
import { selectorOf } from '../../selector/selector.js';
import { Feed, type FeedParts } from './feed.js';
import type { Guard } from './guard.js';
import type { Lot } from './holdings.js';
import type { Temporaries } from './temporaries.js';

const MOST_CONSUMERS = 10_000;

const nextTick = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

/** Each also gets the number of its call, after its own parameters. */
type Answers = {
  [Name in keyof Calls]: (
    ...parameters: [...Parameters<Calls[Name]>, call: number]
  ) => Promise<ReturnType<Calls[Name]> extends undefined ? void : ReturnType<Calls[Name]>>;
};

export interface DeskParts extends FeedParts {
  readonly client: string;
  readonly guard: Guard;
  readonly temporaries: Temporaries;
  /** Resolves once the client has read what it was sent, or has gone. */
  caughtUp(): Promise<void>;
  leave(): Promise<void>;
}

/** Answers one client's calls: each is a check of rights, and then the same call of the provider. */
export class Desk implements Answers {
  readonly feeds = new Map<number, Feed>();
  private readonly withdrawn: Lot = new Set();
  private lastTurn: Promise<unknown> = Promise.resolve();
  private isVacated = false;

  constructor(private readonly parts: DeskParts) {}

  async declare(specs: readonly Spec[]): Promise<void> {
    const { provider, guard, temporaries, client } = this.parts;
    const allowed = specs
      .filter((spec) => guard.mayDeclare(spec))
      .map((spec) => {
        if (spec.kind !== 'subscription') return guard.allow(spec);
        selectorOf(spec.selector);
        const topic = guard.allow(spec.topic);
        return { ...topic, spec: { ...spec, topic: topic.spec } };
      });
    for (const spec of specs) if (!isDurable(spec)) await temporaries.claim(client, spec);
    await Promise.all(allowed.map(({ spec, keepsSettings }) => provider.declare([spec], keepsSettings)));
  }

  async remove(name: string, discard: boolean, onlySubscription: boolean): Promise<void> {
    const { provider, guard, temporaries, client } = this.parts;
    guard.require('any', name);
    const stats = await provider.admin.stats(name);
    if (!stats) return;
    guard.checkRemove(name, onlySubscription);
    for (const each of stats.subscriptions) if (!isTemporaryName(each)) guard.require('manage', each);
    await provider.remove(name, discard, onlySubscription);
    temporaries.forget(client, name);
  }

  async consume(
    number: number,
    { name, selector, exclusive, parksIn }: Parameters<Calls['consume']>[1],
  ): Promise<void> {
    const { guard, temporaries, client } = this.parts;
    guard.checkConsume(name, parksIn);
    if (this.feeds.size >= MOST_CONSUMERS || this.feeds.has(number) || this.isVacated)
      throw new BeanpostError('QUOTA_EXCEEDED', `A connection may have ${MOST_CONSUMERS} consumers. Close some first.`);
    const feed = new Feed(number, { name, selector: selectorOf(selector), exclusive }, this.parts);
    this.feeds.set(number, feed);
    await feed.open().catch((error: unknown) => {
      this.feeds.delete(number);
      throw error;
    });
    // By the time that the client has gone, the name may be a durable subscription's.
    if (!isTemporaryName(name)) temporaries.forget(client, name);
  }

  async isExpecting(consumer: number): Promise<boolean> {
    return (await this.feeds.get(consumer)?.isExpecting()) === true;
  }

  async close(consumer: number): Promise<void> {
    const { provider, temporaries, client } = this.parts;
    const feed = this.feeds.get(consumer);
    if (!feed) return;
    await feed.close();
    this.feeds.delete(consumer);
    if (!(await provider.admin.stats(feed.source.name))) temporaries.forget(client, feed.source.name);
  }

  async recordAttempts(delivery: number, attempts: number): Promise<void> {
    await this.parts.provider.recordAttempts(this.parts.holdings.get(delivery), attempts);
  }

  async pause(change: PauseChange): Promise<void> {
    this.parts.guard.checkPause(change);
    await this.parts.provider.pauses.set(change.name, change.pauses, change.isOn);
  }

  async list(): Promise<string[]> {
    const { provider, guard } = this.parts;
    return (await this.inTurn(() => provider.admin.list())).filter((name) => guard.lists(name));
  }

  async stats(name: string): Promise<Stats | undefined> {
    const { provider, guard } = this.parts;
    // Each bridge looks for its return queue, and one that carries no requests needs no right on it.
    if (name.startsWith(RETURN_PREFIX) && !guard.sees(name)) return undefined;
    guard.require('any', name);
    return this.inTurn(() => provider.admin.stats(name));
  }

  async oldest(name: string): Promise<number | undefined> {
    this.parts.guard.require('any', name);
    return this.parts.provider.admin.oldest(name);
  }

  async storage(): Promise<Storage | undefined> {
    return this.parts.provider.admin.storage();
  }

  async browse(name: string, range: Range, view: Pick<View, 'snapshot'>, call: number): Promise<string | undefined> {
    this.parts.guard.require('browse', name);
    return this.sendPage(call, undefined, () => this.parts.provider.admin.browse(name, range, view));
  }

  async withdraw(name: string, range: Range, call: number): Promise<string | undefined> {
    const { provider, guard, holdings } = this.parts;
    guard.require('manage', name);
    return this.sendPage(call, this.withdrawn, () => {
      if (!holdings.isFull) return provider.admin.withdraw(name, range, () => true);
      throw new BeanpostError(
        'TOO_MANY_UNACKNOWLEDGED',
        'The connection holds all the messages that it may. Settle some first.',
      );
    });
  }

  async leave(): Promise<void> {
    await this.parts.leave();
  }

  /** For a client that has gone. It gets no more, whatever it has asked for. */
  async closeFeeds(isBlameless: boolean): Promise<void> {
    this.isVacated = true;
    await Promise.all([...this.feeds.values()].map((feed) => feed.close(isBlameless)));
  }

  async releaseWithdrawn(): Promise<void> {
    const { provider, holdings } = this.parts;
    const releases = holdings.takeBack(this.withdrawn).map((delivery) => ({ kind: 'release' as const, delivery }));
    if (releases.length > 0) await provider.commit([], releases);
  }

  private sendPage(
    call: number,
    lot: Lot | undefined,
    read: () => Promise<Page<Delivery>>,
  ): Promise<string | undefined> {
    return this.inTurn(async () => {
      if (this.isVacated) return undefined;
      const { items, cursor } = await read();
      for (const delivery of items) this.parts.holdings.send(call, delivery, lot, delivery.cursor);
      return cursor;
    });
  }

  /** For what can have a long answer: one at a time, and only for a client that reads. */
  private inTurn<T>(answer: () => Promise<T>): Promise<T> {
    const answering = this.lastTurn.then(this.parts.caughtUp).then(answer);
    // The answer joins a frame a few promises later, and the next must see how much that has left unread.
    this.lastTurn = answering.then(nextTick, nextTick);
    return answering;
  }
}

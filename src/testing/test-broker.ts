import type { Spec } from '../core/destination-spec.js';
import type { Failure } from '../core/failure.js';
import type { Envelope } from '../core/message.js';
import { Broker } from '../provider/built-in/broker.js';
import { repeatKey } from '../provider/built-in/commit.js';
import { MemoryStore } from '../provider/built-in/memory-store.js';
import type { Batch, Written } from '../provider/built-in/store.js';
import type { Decision, Outgoing, Settlement } from '../provider/provider.js';

class TestStore extends MemoryStore {
  /** The keys that it has taken as new, without their first line, until their commits claim them. */
  readonly newKeys = new Set<string>();

  constructor(private readonly onActivity: () => void) {
    super();
    // No test outlives it, so it may hold two-phase decisions.
    Object.assign(this, { durable: true });
  }

  override async write(batch: Batch): Promise<Written> {
    this.onActivity();
    const written = await super.write(batch);
    batch.putOnce.forEach(({ key }, index) => {
      if (!written.duplicates[index]) this.newKeys.add(key.slice(key.indexOf('\n')));
    });
    return written;
  }
}

/** The built-in broker in memory, which also remembers what has passed through it. */
export class TestBroker extends Broker {
  /** The sends of each commit that has no answer yet. */
  readonly committing = new Set<readonly Outgoing[]>();
  private readonly newKeys: Set<string>;
  private readonly sent = new Map<string, Envelope[]>();
  /** By the failure, which a message keeps when it is moved on. */
  private readonly parked = new Map<Failure, Envelope>();
  private readonly topics = new Map<string, string>();

  constructor(private readonly onActivity: () => void) {
    const store = new TestStore(onActivity);
    super(store);
    this.newKeys = store.newKeys;
  }

  sentTo(name: string): readonly Envelope[] {
    return this.sent.get(name) ?? [];
  }

  /** For a topic, from any of its subscriptions. */
  parkedFrom(name: string): Envelope[] {
    return [...this.parked].flatMap(([{ origin }, envelope]) =>
      origin === name || this.topics.get(origin) === name ? [envelope] : [],
    );
  }

  override declare(specs: readonly Spec[], keepsSettings?: boolean): Promise<void> {
    this.onActivity();
    for (const spec of specs) if (spec.kind === 'subscription') this.topics.set(spec.name, spec.topic.name);
    return super.declare(specs, keepsSettings);
  }

  override async commit(
    sends: readonly Outgoing[],
    settlements: readonly Settlement[],
    deadline?: number,
    decision?: Decision,
  ): Promise<void> {
    this.onActivity();
    this.committing.add(sends);
    try {
      await super.commit(sends, settlements, deadline, decision);
      for (const outgoing of sends) this.remember(outgoing);
    } finally {
      this.committing.delete(sends);
      this.onActivity();
    }
  }

  private remember(outgoing: Outgoing): void {
    const { to, role, envelope, deduplicate } = outgoing;
    if (role === 'move') {
      if (envelope.failure && !this.parked.has(envelope.failure)) this.parked.set(envelope.failure, envelope);
    } else if (!deduplicate || this.newKeys.delete(repeatKey(outgoing, ''))) {
      const sent = this.sent.get(to.name) ?? [];
      sent.push(envelope);
      this.sent.set(to.name, sent);
    }
  }
}

import {
  type DestinationSpec,
  hasSettings,
  isDurable,
  isTemporaryName,
  type Spec,
  type SubscriptionSpec,
} from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Outgoing } from '../provider.js';
import type { Queue } from './queue.js';
import { Topic } from './topic.js';

export type Target = Queue | Topic;

/** The broker's queues, topics and subscriptions, which share one set of names. */
export class Directory {
  readonly targets = new Map<string, Target>();
  /** The names whose settings come from this run, rather than from the store. */
  private readonly declared = new Set<string>();

  constructor(
    private readonly createQueue: (spec: Spec) => Queue,
    /** With no spec, deletes it. */
    private readonly save: (name: string, spec: Spec | undefined) => void,
  ) {}

  restore(specs: readonly Spec[]): void {
    for (const spec of specs) if (spec.kind !== 'subscription') this.create(spec);
    for (const spec of specs) if (spec.kind === 'subscription') this.create(spec);
  }

  declare(spec: Spec, keepsSettings: boolean = false): Target {
    if (spec.kind === 'subscription') this.declareOnce(spec.topic, keepsSettings);
    const existing = this.targets.get(spec.name);
    if (existing) assertSameKind(existing.spec, spec);
    // One with no settings clears those of an earlier run, but only refers to those that a client has set in this one.
    if (
      existing &&
      spec.kind !== 'subscription' &&
      (keepsSettings || (this.declared.has(spec.name) && !hasSettings(spec)))
    )
      return existing;
    const target = existing ?? this.create(spec);
    if (spec.kind === 'subscription') this.select(target as Queue, spec);
    else target.spec = spec;
    if (spec.kind !== 'subscription' && hasSettings(spec)) this.declared.add(spec.name);
    if (isDurable(spec)) this.save(spec.name, spec);
    return target;
  }

  /** `undefined` for a reply that has nowhere to go. */
  targetOf({ to, role, keepsSettings }: Outgoing): Target | undefined {
    if ((role === 'send' || role === 'forward') && !isTemporaryName(to.name))
      return this.declareOnce(to, keepsSettings);
    const target = this.targets.get(to.name);
    if (target) return target;
    if (!isTemporaryName(to.name)) {
      this.save(to.name, to);
      return this.create(to);
    }
    if (role === 'reply') return undefined;
    throw new BeanpostError('UNKNOWN_DESTINATION', `The temporary destination "${to.name}" has ended.`);
  }

  queue(name: string): Queue {
    const target = this.targets.get(name);
    if (target && !(target instanceof Topic)) return target;
    const fault = target ? `is a topic; name one of its subscriptions, as "${name}.<subscription>"` : 'does not exist';
    throw new BeanpostError('UNKNOWN_DESTINATION', `"${name}" ${fault}.`);
  }

  queues(): Queue[] {
    return [...this.targets.values()].filter((target): target is Queue => !(target instanceof Topic));
  }

  /** Resolves once its messages are gone from the store. */
  async delete(target: Target): Promise<void> {
    const { spec } = target;
    if (this.targets.get(spec.name) !== target) return;
    const ending =
      target instanceof Topic ? [...target.subscriptions.keys()].map((queue) => this.delete(queue)) : [target.end()];
    this.targets.delete(spec.name);
    this.declared.delete(spec.name);
    if (spec.kind === 'subscription') this.topicOf(spec).unsubscribe(target as Queue);
    if (isDurable(spec)) this.save(spec.name, undefined);
    await Promise.all(ending);
  }

  create(spec: Spec): Target {
    let target: Target;
    if (spec.kind === 'subscription') {
      const topic = (this.targets.get(spec.topic.name) ?? this.create(spec.topic)) as Topic;
      target = this.createQueue({ ...spec, topic: topic.spec });
      topic.subscribe(target);
    } else {
      target = spec.kind === 'topic' ? new Topic(spec) : this.createQueue(spec);
    }
    this.targets.set(spec.name, target);
    return target;
  }

  /** A spec with no settings only refers to the destination, and changes nothing of it. */
  declareOnce(spec: DestinationSpec, keepsSettings: boolean = false): Target {
    const target = this.targets.get(spec.name);
    const isSettled =
      target?.spec.kind === spec.kind && (keepsSettings || this.declared.has(spec.name) || !hasSettings(spec));
    return isSettled ? target : this.declare(spec);
  }

  /** The backlog stays, and the new selector applies to new messages. */
  private select(queue: Queue, { name, selector }: SubscriptionSpec): void {
    const before = queue.spec as SubscriptionSpec;
    if (before.selector === selector) return;
    if (queue.lanes.consumers > 0) {
      throw new BeanpostError(
        'DESTINATION_CONFLICT',
        `Subscription "${name}" is being consumed with another selector. Use the same one, or another subscription.`,
      );
    }
    queue.spec = { ...before, selector };
    this.topicOf(before).subscribe(queue);
  }

  private topicOf({ topic }: SubscriptionSpec): Topic {
    return this.targets.get(topic.name) as Topic;
  }
}

function assertSameKind(existing: Spec, wanted: Spec): void {
  if (describe(existing) === describe(wanted)) return;
  throw new BeanpostError(
    'DESTINATION_CONFLICT',
    `"${wanted.name}" is already a ${describe(existing)}, so it cannot be a ${describe(wanted)}. Give one of them another name.`,
  );
}

function describe(spec: Spec): string {
  if (spec.kind !== 'subscription') return spec.kind;
  return `${spec.durable ? 'durable' : 'non-durable'} subscription of topic "${spec.topic.name}"`;
}

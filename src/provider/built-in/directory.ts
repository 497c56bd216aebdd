import {
  type DestinationSpec,
  hasSettings,
  isDurable,
  isTemporaryName,
  type Spec,
} from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Outgoing, Stats } from '../provider.js';
import type { Queue } from './queue.js';

export class Topic {
  readonly subscriptions = new Set<Queue>();
  total = 0;

  constructor(public spec: DestinationSpec) {}

  stats(): Stats {
    const parts = [...this.subscriptions].map((queue) => queue.stats());
    const sum = (field: 'current' | 'pending' | 'bytes' | 'consumers'): number =>
      parts.reduce((total, part) => total + (part[field] ?? 0), 0);
    return {
      kind: 'topic',
      current: sum('current'),
      pending: sum('pending'),
      total: this.total,
      bytes: sum('bytes'),
      consumers: sum('consumers'),
      subscriptions: [...this.subscriptions].map((queue) => queue.spec.name),
    };
  }
}

export type Target = Queue | Topic;

/** The broker's queues, topics and subscriptions, which share one set of names. */
export class Directory {
  readonly targets = new Map<string, Target>();
  /** The names whose settings come from this run, rather than from the store. */
  private readonly declared = new Set<string>();

  constructor(
    private readonly createQueue: (spec: Spec) => Queue,
    private readonly save: (spec: Spec) => void,
  ) {}

  restore(specs: readonly Spec[]): void {
    for (const spec of specs) if (spec.kind !== 'subscription') this.create(spec);
    for (const spec of specs) if (spec.kind === 'subscription') this.create(spec);
  }

  declare(spec: Spec): Target {
    if (spec.kind === 'subscription') this.declareOnce(spec.topic);
    const existing = this.targets.get(spec.name);
    if (existing) assertSameKind(existing.spec, spec);
    const target = existing ?? this.create(spec);
    if (target instanceof Topic) this.configureTopic(target, spec as DestinationSpec);
    else if (spec.kind !== 'subscription') target.spec = spec;
    if (spec.kind !== 'subscription' && hasSettings(spec)) this.declared.add(spec.name);
    if (isDurable(spec)) this.save(spec);
    return target;
  }

  /** `undefined` for a reply that has nowhere to go. */
  targetOf({ to, role }: Outgoing): Target | undefined {
    if ((role === 'send' || role === 'forward') && !isTemporaryName(to.name)) return this.declareOnce(to);
    const target = this.targets.get(to.name);
    if (target) return target;
    if (!isTemporaryName(to.name)) {
      this.save(to);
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

  delete(queue: Queue): void {
    const { spec } = queue;
    queue.close();
    if (this.targets.get(spec.name) !== queue) return;
    this.targets.delete(spec.name);
    this.declared.delete(spec.name);
    if (spec.kind === 'subscription') (this.targets.get(spec.topic.name) as Topic).subscriptions.delete(queue);
  }

  create(spec: Spec): Target {
    let target: Target;
    if (spec.kind === 'subscription') {
      const topic = (this.targets.get(spec.topic.name) ?? this.create(spec.topic)) as Topic;
      target = this.createQueue({ ...spec, topic: topic.spec });
      topic.subscriptions.add(target);
    } else {
      target = spec.kind === 'topic' ? new Topic(spec) : this.createQueue(spec);
    }
    this.targets.set(spec.name, target);
    return target;
  }

  /** A spec with no settings only refers to the destination, and changes nothing of it. */
  declareOnce(spec: DestinationSpec): Target {
    const target = this.targets.get(spec.name);
    const isSettled = target?.spec.kind === spec.kind && (this.declared.has(spec.name) || !hasSettings(spec));
    return isSettled ? target : this.declare(spec);
  }

  /** A subscription follows its topic's settings even while no bean is reading it. */
  private configureTopic(topic: Topic, spec: DestinationSpec): void {
    topic.spec = spec;
    for (const queue of topic.subscriptions) {
      if (queue.spec.kind === 'subscription') queue.spec = { ...queue.spec, topic: spec };
    }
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

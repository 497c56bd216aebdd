import { isDeepStrictEqual } from 'node:util';
import type { BeanDefinition } from '../container/bean-definition.js';
import type { DestinationDefinition } from '../core/destination.js';
import {
  type DestinationSpec,
  hasSettings,
  isTemporaryName,
  type ParkingPolicy,
  type Spec,
  type SubscriptionSpec,
} from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { invalidOption } from '../core/options.js';
import type { SendDefinition } from '../session/compose.js';

/** The destinations that an app names on one provider. Two that share a name must agree. */
export class Catalog {
  /** By the name of the destination, and of each subscription to it. */
  readonly definitions = new Map<string, DestinationDefinition>();
  private readonly specs = new Map<string, DestinationSpec>();
  /** For each destination, where its beans park what fails. */
  private readonly parksIn = new Map<string, Set<string>>();
  private readonly subscriptions = new Map<string, SubscriptionSpec>();
  /** For each topic, the subscriptions that leave out what this app publishes. */
  private readonly noLocal = new Map<string, Set<string>>();

  /** What the provider must declare for a destination and its consumer. It changes nothing, and throws on a conflict. */
  plan(destination: DestinationDefinition, source?: Spec, errorsTo?: ParkingPolicy): Spec[] {
    const specs = [destination.spec, destination.spec.expiresTo, destination.errorsTo, errorsTo]
      .filter((spec) => typeof spec === 'object')
      .map((spec) => merge(this.specs.get(spec.name), spec));
    return source?.kind === 'subscription' ? [...specs, { ...source, topic: specs[0] as DestinationSpec }] : specs;
  }

  add(destination: DestinationDefinition, source?: Spec, errorsTo?: ParkingPolicy): void {
    for (const spec of this.plan(destination, undefined, errorsTo)) this.specs.set(spec.name, spec as DestinationSpec);
    if (hasSettings(destination.spec) || !this.definitions.has(destination.name)) {
      this.definitions.set(destination.name, destination);
    }
    if (source?.kind !== 'subscription') return;
    this.definitions.set(source.name, destination);
    this.subscriptions.set(source.name, source);
  }

  planBean({ name, destination, source, errorsTo, options }: BeanDefinition): Spec[] {
    if (typeof errorsTo === 'object' && this.leadsTo(errorsTo.name, destination.name)) {
      throw invalidOption(
        `Bean ${name}`,
        `what fails in "${errorsTo.name}" comes back to "${destination.name}", which would loop; choose another "errorDestination"`,
      );
    }
    return this.plan(destination, source, options.errorDestination);
  }

  addBean(bean: BeanDefinition): void {
    const { destination, source, errorsTo, options } = bean;
    this.planBean(bean);
    if (typeof errorsTo === 'object')
      this.parksIn.set(destination.name, (this.parksIn.get(destination.name) ?? new Set()).add(errorsTo.name));
    this.add(destination, source, options.errorDestination);
  }

  /** Returns whether that was a change. */
  setNoLocal(source: Spec, noLocal: boolean = false): boolean {
    if (source.kind !== 'subscription') return false;
    const names = this.noLocalOf(source.topic.name);
    const isChange = names.has(source.name) !== noLocal;
    names[noLocal ? 'add' : 'delete'](source.name);
    return isChange;
  }

  /** The beans and bridges that an app starts with may share a subscription, but then also its selector. */
  assertSameSelector(source: Spec): void {
    const known = this.subscriptions.get(source.name);
    if (!known || source.kind !== 'subscription' || known.selector === source.selector) return;
    throw new BeanpostError(
      'DESTINATION_CONFLICT',
      `Subscription "${source.name}" is used with two selectors. Use the same one, or a subscription for each.`,
    );
  }

  forget(name: string): void {
    const topic = this.subscriptions.get(name)?.topic.name;
    if (topic !== undefined) this.noLocal.get(topic)?.delete(name);
    for (const map of [this.definitions, this.specs, this.parksIn, this.subscriptions, this.noLocal]) map.delete(name);
  }

  /** For a send. A bare reference gets the settings of the known destination, so that it keeps its units of order. */
  resolve(given: DestinationDefinition): SendDefinition {
    const spec = merge(this.specOf(given.name), given.spec);
    const known = this.definitions.get(given.name);
    // Another app's temporary destinations come and go unseen, so nothing is kept of them.
    if (!known && isTemporaryName(given.name)) return given;
    const noLocal = given.kind === 'topic' ? this.noLocalOf(given.name) : undefined;
    if (hasSettings(given.spec) || !known?.spec.ordered) {
      if (!known || (hasSettings(given.spec) && !hasSettings(known.spec))) this.definitions.set(given.name, given);
      return { ...given, spec, noLocal };
    }
    return { ...given, spec, noLocal, unitOf: (body) => unitOfReference(known, body) };
  }

  specOf(name: string): DestinationSpec | undefined {
    return this.specs.get(name) ?? this.definitions.get(name)?.spec;
  }

  /** Error and expiration destinations count too. */
  knows(name: string): boolean {
    return this.definitions.has(name) || this.specs.has(name);
  }

  /** Queues and topics first, then subscriptions. */
  all(): Spec[] {
    return [...this.specs.values(), ...[...this.subscriptions.values()].map((spec) => this.settled(spec))];
  }

  private noLocalOf(topic: string): Set<string> {
    const names = this.noLocal.get(topic) ?? new Set();
    this.noLocal.set(topic, names);
    return names;
  }

  private leadsTo(from: string, to: string): boolean {
    return from === to || [...(this.parksIn.get(from) ?? [])].some((next) => this.leadsTo(next, to));
  }

  private settled(spec: SubscriptionSpec): SubscriptionSpec {
    return { ...spec, topic: this.specs.get(spec.topic.name) ?? spec.topic };
  }
}

/** A body that the known schema refuses has no unit. It is parked when it is received. */
function unitOfReference(known: DestinationDefinition, body: unknown): unknown {
  try {
    return known.unitOf?.(known.body.encode(body).value);
  } catch {
    return undefined;
  }
}

/** One with no settings is a mere reference, and agrees with any other of its kind. */
function merge(known: DestinationSpec | undefined, added: DestinationSpec): DestinationSpec {
  if (!known) return added;
  const differing = differences(known, added);
  if (known.kind === added.kind) {
    if (differing.length === 0 || !hasSettings(added)) return known;
    if (!hasSettings(known)) return added;
  }
  const fault =
    known.kind === added.kind ? `with different settings (${differing.join(', ')})` : 'as both a queue and a topic';
  throw new BeanpostError(
    'DESTINATION_CONFLICT',
    `"${added.name}" is declared twice, ${fault}. Declare it once, and import that.`,
  );
}

const OPTION_NAMES: Partial<Record<keyof DestinationSpec, string>> = {
  ordered: 'unitOfOrder',
  gathersFor: 'unitOfWork',
  expiresTo: 'expirationDestination',
};

function differences(a: DestinationSpec, b: DestinationSpec): string[] {
  const keys = Object.keys({ ...a, ...b }) as (keyof DestinationSpec)[];
  return keys.filter((key) => !isDeepStrictEqual(a[key], b[key])).map((key) => OPTION_NAMES[key] ?? key);
}

import { isDeepStrictEqual } from 'node:util';
import type { BeanDefinition } from '../container/bean-definition.js';
import type { DestinationDefinition } from '../core/destination.js';
import {
  type DestinationSpec,
  hasSettings,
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

  /** Adds a destination, with what its consumer needs, and returns what the provider must declare for that. */
  add(destination: DestinationDefinition, source?: Spec, errorsTo?: ParkingPolicy): Spec[] {
    const policies = [destination.spec, destination.spec.expiresTo, destination.errorsTo, errorsTo];
    const specs = policies
      .filter((spec) => typeof spec === 'object')
      .map((spec) => merge(this.specs.get(spec.name), spec));
    for (const spec of specs) this.specs.set(spec.name, spec);
    if (hasSettings(destination.spec) || !this.definitions.has(destination.name)) {
      this.definitions.set(destination.name, destination);
    }
    if (source?.kind !== 'subscription') return specs;
    this.definitions.set(source.name, destination);
    this.subscriptions.set(source.name, source);
    return [...specs, this.settled(source)];
  }

  addBean({ name, destination, source, errorsTo, options }: BeanDefinition): Spec[] {
    if (typeof errorsTo === 'object') {
      if (this.leadsTo(errorsTo.name, destination.name)) {
        throw invalidOption(
          `Bean ${name}`,
          `what fails in "${errorsTo.name}" comes back to "${destination.name}", which would loop; choose another "errorDestination"`,
        );
      }
      this.parksIn.set(destination.name, (this.parksIn.get(destination.name) ?? new Set()).add(errorsTo.name));
    }
    return this.add(destination, source, options.errorDestination);
  }

  /** For a send. A bare reference gets the settings of the known destination, so that it keeps its units of order. */
  resolve(given: DestinationDefinition): SendDefinition {
    const spec = merge(this.specs.get(given.name) ?? this.definitions.get(given.name)?.spec, given.spec);
    const known = this.definitions.get(given.name);
    if (hasSettings(given.spec) || !known?.spec.ordered) {
      if (!known || (hasSettings(given.spec) && !hasSettings(known.spec))) this.definitions.set(given.name, given);
      return { ...given, spec };
    }
    return { ...given, spec, unitOf: (body) => unitOfReference(known, body) };
  }

  /** Error and expiration destinations count too. */
  knows(name: string): boolean {
    return this.definitions.has(name) || this.specs.has(name);
  }

  /** Queues and topics first, then subscriptions. */
  all(): Spec[] {
    return [...this.specs.values(), ...[...this.subscriptions.values()].map((spec) => this.settled(spec))];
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
  expiresTo: 'expirationDestination',
};

function differences(a: DestinationSpec, b: DestinationSpec): string[] {
  const keys = Object.keys({ ...a, ...b }) as (keyof DestinationSpec)[];
  return keys.filter((key) => !isDeepStrictEqual(a[key], b[key])).map((key) => OPTION_NAMES[key] ?? key);
}

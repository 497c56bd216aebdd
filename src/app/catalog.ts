import { isDeepStrictEqual } from 'node:util';
import type { BeanDefinition } from '../container/bean-definition.js';
import type { DestinationDefinition } from '../core/destination.js';
import type { DestinationSpec, Spec } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';

/** The destinations that an app names in its options and beans. Two that share a name must agree. */
export class Catalog {
  /** By the name of the destination, and of each subscription to it. */
  readonly definitions = new Map<string, DestinationDefinition>();
  private readonly specs = new Map<string, DestinationSpec>();

  /** Returns what the provider must declare: queues and topics first, then subscriptions. */
  add(destinations: readonly DestinationDefinition[], beans: readonly BeanDefinition[]): Spec[] {
    const definitions = [...destinations, ...beans.map((bean) => bean.destination)];
    const policies = [
      ...definitions.flatMap(({ spec, errorsTo }) => [spec, spec.expiresTo, errorsTo]),
      ...beans.map((bean) => bean.options.errorDestination),
    ];
    const merged = new Map<string, DestinationSpec>();
    for (const spec of policies) {
      if (typeof spec === 'object')
        merged.set(spec.name, merge(merged.get(spec.name) ?? this.specs.get(spec.name), spec));
    }
    for (const [name, spec] of merged) this.specs.set(name, spec);
    for (const definition of definitions) this.definitions.set(definition.name, definition);
    for (const { source, destination } of beans) this.definitions.set(source.name, destination);
    const subscriptions = beans.map((bean) => bean.source).filter((source) => source.kind === 'subscription');
    return [...merged.values(), ...subscriptions];
  }
}

/** One with no settings is a mere reference, and agrees with any other of its kind. */
function merge(known: DestinationSpec | undefined, added: DestinationSpec): DestinationSpec {
  if (!known) return added;
  const differing = differences(known, added);
  if (known.kind === added.kind) {
    if (differing.length === 0 || hasNoSettings(added)) return known;
    if (hasNoSettings(known)) return added;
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

function hasNoSettings(spec: DestinationSpec): boolean {
  return differences(spec, { kind: spec.kind, name: spec.name }).length === 0;
}

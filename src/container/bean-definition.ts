import type { Newable } from 'inversify';
import { isPlainObject } from '../core/body/json.js';
import {
  type DestinationDefinition,
  definitionOf,
  destinationName,
  refuseOtherProvider,
  refuseParkingLoop,
} from '../core/destination.js';
import { errorPolicy, type ParkingPolicy, type Spec, subscriptionSpec } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { LIMITS } from '../core/limits.js';
import { hasMethods, invalidOption, parseOptions } from '../core/options.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { type BeanSettings, beanOptions, type CheckedBeanOptions } from './bean-options.js';
import { type BeanClass, declarationOf } from './message-driven.js';

/** A bean's class or, to override what its decorator says, `{ bean: Class, concurrency: 4 }`. */
export type BeanEntry = BeanClass | ({ readonly bean: BeanClass } & BeanSettings);

/** A bean's declaration and overrides, checked and merged. */
export interface BeanDefinition {
  readonly type: Newable;
  readonly name: string;
  readonly destination: DestinationDefinition;
  /** The queue or subscription that it consumes. */
  readonly source: Spec;
  readonly errorsTo: ParkingPolicy;
  readonly provider: ProviderChoice | undefined;
  readonly options: CheckedBeanOptions;
}

export function defineBean(entry: BeanEntry): BeanDefinition {
  const { bean, ...overrides } = isPlainObject(entry) ? entry : { bean: entry };
  if (typeof bean !== 'function') {
    const fix =
      'Pass the class itself, or { bean: Class, ...settings }; if it is undefined, look for a circular import.';
    throw new BeanpostError(
      'INVALID_BEAN',
      `A bean must be a class, not ${bean === null ? 'null' : typeof bean}. ${fix}`,
    );
  }
  const name = bean.name || 'AnonymousBean';
  const owner = `Bean ${name}`;
  const declaration = declarationOf(bean);
  if (!declaration) {
    const fix = `Decorate it with @MessageDriven(destination), or call MessageDriven(destination)(${name}).`;
    throw new BeanpostError('INVALID_BEAN', `${name} is not message-driven. ${fix}`);
  }
  if ('inject' in overrides)
    throw invalidOption(owner, '"inject" cannot be overridden; rebind the service in your container');
  const destination = definitionOf(owner, declaration.destination);
  const given = override(declaration.options, overrides);
  const options = parseOptions(owner, beanOptions, given);
  const provider = options.provider ?? destination.provider;
  refuseOtherProvider(owner, 'errorDestination', (given as BeanSettings).errorDestination, provider);
  const source = sourceOf(owner, destination, options);
  const errorsTo = errorPolicy(source, options.errorDestination ?? destination.errorsTo);
  refuseParkingLoop(owner, 'errorDestination', errorsTo, destination.name);
  return { type: bean as Newable, name, destination, source, errorsTo, provider, options };
}

/** Groups such as `redelivery` merge, and an `undefined`, as from a missing setting, overrides nothing. */
function override(declared: unknown, overrides: unknown): unknown {
  if (!isPlainObject(overrides) || hasMethods(overrides, 'commit'))
    return overrides === undefined ? declared : overrides;
  if (declared !== undefined && typeof declared !== 'object') return declared; // For the check to refuse.
  const merged: Record<string, unknown> = { ...declared };
  for (const [key, value] of Object.entries(overrides)) merged[key] = override(merged[key], value);
  return merged;
}

/** The queue or subscription that a consumer of the destination reads. */
export function sourceOf(
  owner: string,
  destination: DestinationDefinition,
  options: Pick<BeanSettings, 'subscription' | 'durable'>,
): Spec {
  const { subscription, durable } = options;
  if (destination.kind === 'queue') {
    if (subscription === undefined && durable === undefined) return destination.spec;
    const option = subscription === undefined ? 'durable' : 'subscription';
    throw invalidOption(owner, `option "${option}" is for topics, and "${destination.name}" is a queue; remove it`);
  }
  if (subscription === undefined && durable !== false) {
    throw invalidOption(
      owner,
      `on ${destination.label} it needs { subscription: '<name>' }, which keeps messages while it is down, or { durable: false }, which does not`,
    );
  }
  const source = subscriptionSpec(destination.spec, subscription, durable ?? true);
  if (subscription !== undefined && !destinationName.safeParse(source.name).success) {
    throw invalidOption(owner, `"subscription" and the topic's name together are over ${LIMITS.destinationName} bytes`);
  }
  if (subscription === 'errors' || subscription === 'expired') {
    throw invalidOption(owner, `"${source.name}" is kept for failed messages; give "subscription" another name`);
  }
  return source;
}

import type { Newable } from 'inversify';
import { isPlainObject } from '../core/body/json.js';
import {
  type DestinationDefinition,
  definitionOf,
  refuseOtherProvider,
  refuseParkingLoop,
} from '../core/destination.js';
import { errorPolicy, isTemporaryName, type ParkingPolicy, type Spec } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { hasMethods, invalidOption, parseOptions } from '../core/options.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { sourceOf } from '../session/source.js';
import { hasOutbox } from '../transaction/resource.js';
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
  if (options.batch && !(declaration.options as BeanSettings | undefined)?.batch) {
    throw invalidOption(owner, '"batch" changes what onMessage receives, so it must be in @MessageDriven too');
  }
  if (options.transaction === 'none' && options.resources.length > 0) {
    throw invalidOption(owner, `"resources" need a transaction; remove them, or transaction: 'none'`);
  }
  if (options.resources.some((resource) => hasOutbox(resource) && resource.isBorrowed)) {
    throw invalidOption(owner, 'what within() gives is for one transaction(), and cannot be in a bean\'s "resources"');
  }
  if (isTemporaryName(destination.name))
    throw invalidOption(owner, "only a session's consumer can read a temporary destination");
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
  if (declared !== undefined && declared !== false && typeof declared !== 'object') return declared; // For the check to refuse.
  const merged: Record<string, unknown> = { ...(declared || undefined) };
  for (const [key, value] of Object.entries(overrides)) merged[key] = override(merged[key], value);
  return merged;
}

import { type Newable, postConstruct, type ServiceIdentifier } from 'inversify';
import { BeanpostError } from '../core/errors.js';
import { oneOf, optionsOf, parseOptions } from '../core/options.js';
import { injectOption } from './bean-options.js';
import { declareInjectList, type Injected, prepareClass } from './class-metadata.js';

export interface ServiceOptions<Ids extends readonly ServiceIdentifier[] = readonly ServiceIdentifier[]> {
  /** What to pass to the constructor. Default: what inversify's decorators or the emitted types say. */
  readonly inject?: Ids | undefined;
  /**
   * With `'message'`, each message gets its own instance on first use, shared by every service that handles it.
   * Default: `'app'`, one instance, unless your own container binds the class otherwise.
   */
  readonly scope?: 'app' | 'message' | undefined;
}

const serviceOptions = optionsOf({ inject: injectOption.optional(), scope: oneOf('app', 'message').optional() });

const PER_MESSAGE = Symbol.for('beanpost.perMessage');
const GUARD = Symbol.for('beanpost.guardScope');
let buildingForMessage = false;

/** Describes a class that beans depend on. A class with no dependencies or scope needs no decorator. */
export function Service<const Ids extends readonly ServiceIdentifier[] = never[]>(
  options: ServiceOptions<Ids> = {},
): <Class extends new (...dependencies: Injected<Ids>) => unknown>(
  service: Class,
  context?: ClassDecoratorContext,
) => Class {
  return (service) => {
    const type = service as unknown as Newable;
    const { inject, scope } = parseOptions(`Service ${type.name}`, serviceOptions, options);
    declareInjectList(type, inject);
    if (scope) Object.defineProperty(type, PER_MESSAGE, { value: scope === 'message' });
    if (scope === 'message' && !(GUARD in type.prototype)) {
      Object.defineProperty(type.prototype, GUARD, { value: guardScope });
      postConstruct()(type.prototype, GUARD, {});
    }
    prepareClass(type);
    return service;
  };
}

export function isPerMessage(type: object): boolean {
  return (type as { [PER_MESSAGE]?: boolean })[PER_MESSAGE] === true;
}

export function buildForMessage<T>(build: () => T): T {
  const outer = buildingForMessage;
  buildingForMessage = true;
  try {
    return build();
  } finally {
    buildingForMessage = outer;
  }
}

/** Runs whenever inversify builds a per-message class. An instance that others hold on to would mix messages' data. */
function guardScope(this: object): void {
  if (buildingForMessage || !isPerMessage(this.constructor)) return;
  throw new BeanpostError(
    'NO_MESSAGE_SCOPE',
    `${this.constructor.name} has scope 'message', so it cannot be taken straight from a container. Inject it into a bean or into a bean's services, and resolve those only after app.start().`,
  );
}

import type { Newable, ServiceIdentifier } from 'inversify';
import type { Body, Destination, ReplyInput, Topic } from '../core/destination.js';
import { BeanpostError } from '../core/errors.js';
import type { BeanOptions } from './bean-options.js';
import { declareInjectList, type Injected } from './class-metadata.js';
import type { Context } from './context.js';

// biome-ignore lint/suspicious/noConfusingVoidType: a subscriber may return nothing.
type Answer<D extends Destination> = D extends Topic ? ReplyInput<D> | void : ReplyInput<D>;

/** What `@MessageDriven` asks of a class. `implements Bean<typeof orders>` is optional. */
export interface Bean<D extends Destination = Destination> {
  // A property, since a method's parameters would be checked in both directions, and accept fields the schema lacks.
  /** Returning commits, and the value answers a request. Throwing rolls back. */
  onMessage: (body: Body<D>, context: Context<Body<D>>) => Answer<D> | Promise<Answer<D>>;
}

export type BeanClass = new (...dependencies: never[]) => { onMessage: (body: never, context: never) => unknown };

export interface BeanDeclaration {
  readonly destination: unknown;
  readonly options: unknown;
}

const DECLARATION = Symbol.for('beanpost.bean');

/**
 * Makes a class the consumer of a queue or topic. Works as a legacy decorator, as a standard decorator, and as the plain
 * call `MessageDriven(destination, options)(Class)`. The options are checked when an app starts the bean.
 */
export function MessageDriven<D extends Destination, const Ids extends readonly ServiceIdentifier[] = never[]>(
  destination: D,
  options?: BeanOptions<Ids>,
): <Class extends new (...dependencies: Injected<Ids>) => Bean<D>>(
  bean: Class,
  context?: ClassDecoratorContext,
) => Class {
  return (bean) => {
    if (Object.hasOwn(bean, DECLARATION)) {
      throw new BeanpostError(
        'INVALID_BEAN',
        `${bean.name} is already message-driven, and a bean has one destination. Make a subclass for the other.`,
      );
    }
    declareInjectList(bean as unknown as Newable, options?.inject);
    const declaration: BeanDeclaration = { destination, options };
    return Object.defineProperty(bean, DECLARATION, { value: declaration });
  };
}

/** A subclass without a declaration of its own has its parent's. */
export function declarationOf(bean: object): BeanDeclaration | undefined {
  return (bean as { [DECLARATION]?: BeanDeclaration })[DECLARATION];
}

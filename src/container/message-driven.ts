import type { Newable, ServiceIdentifier } from 'inversify';
import type { Body, Destination, ReplyInput, Topic } from '../core/destination.js';
import { BeanpostError } from '../core/errors.js';
import type { BatchOptions, BeanOptions } from './bean-options.js';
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

// biome-ignore lint/suspicious/noConfusingVoidType: a batch may answer nothing.
type Answers<D extends Destination> = readonly Answer<D>[] | void;

/** What `@MessageDriven` asks of a class with the option `batch`. */
export interface BatchBean<D extends Destination = Destination> {
  /** Returning commits the whole batch, and a list answers its requests in order. After a throw, it is run in halves. */
  onMessage: (bodies: Body<D>[], context: Context<Body<D>>) => Answers<D> | Promise<Answers<D>>;
}

type BeanFor<D extends Destination, Batch> = [Batch] extends [BatchOptions] ? BatchBean<D> : Bean<D>;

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
export function MessageDriven<
  D extends Destination,
  const Ids extends readonly ServiceIdentifier[] = never[],
  Batch extends BatchOptions | undefined = undefined,
>(
  destination: D,
  options?: BeanOptions<Ids> & { readonly batch?: Batch },
): <Class extends new (...dependencies: Injected<Ids>) => BeanFor<D, Batch>>(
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

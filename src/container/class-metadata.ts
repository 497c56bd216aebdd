import 'reflect-metadata';
import { inject, injectFromBase, type Newable, postConstruct, preDestroy, type ServiceIdentifier } from 'inversify';
import { BeanpostError } from '../core/errors.js';

/** The constructor arguments that an `inject` list gives. A string or symbol could give anything, so it fits any type. */
export type Injected<Ids extends readonly ServiceIdentifier[]> = {
  -readonly [Index in keyof Ids]: Ids[Index] extends abstract new (
    ...args: never[]
  ) => infer Instance
    ? Instance
    : never;
};

/** What inversify records of a class. It has no public reader, so a test pins this key and shape. */
interface ClassMetadata {
  readonly constructorArguments: readonly ({ readonly value?: ServiceIdentifier } | undefined)[];
  readonly lifecycle: { readonly preDestroyMethodNames: ReadonlySet<string | symbol> };
}

const METADATA_KEY = '@inversifyjs/core/classMetadataReflectKey';
/** What the compiler emits for an interface or a primitive, which says nothing of what to inject. */
const VAGUE_TYPES: readonly unknown[] = [undefined, Object, Function, Array, String, Number, Boolean, Symbol, BigInt];

const injectLists = new WeakMap<Newable, readonly ServiceIdentifier[]>();
const prepared = new WeakSet<Newable>();

function metadataOf(type: Newable): ClassMetadata | undefined {
  return Reflect.getOwnMetadata(METADATA_KEY, type);
}

function parentOf(type: Newable): Newable | undefined {
  const parent = Object.getPrototypeOf(type);
  return parent === Function.prototype ? undefined : parent;
}

export function declareInjectList(type: Newable, ids: readonly ServiceIdentifier[] | undefined): void {
  if (Array.isArray(ids)) injectLists.set(type, ids);
}

/**
 * Tells inversify all that is known of a class: its `inject` list, its emitted types, what it inherits, and methods
 * named `postConstruct` and `preDestroy`. It never applies `injectable()`, which would clash with the user's own.
 */
export function prepareClass(type: Newable): void {
  if (prepared.has(type)) return;
  const listed = injectLists.get(type);
  const emitted: readonly ServiceIdentifier[] = Reflect.getOwnMetadata('design:paramtypes', type) ?? [];
  for (const [index, id] of (listed ?? emitted).entries()) {
    const known = metadataOf(type)?.constructorArguments[index]?.value !== undefined;
    if (listed || !(known || VAGUE_TYPES.includes(id))) inject(id)(type, undefined, index);
  }
  const parent = parentOf(type);
  if (parent) {
    prepareClass(parent);
    injectFromBase({ extendConstructorArguments: !hasOwnConstructor(type) })(type);
  }
  for (const [name, decorator] of [
    ['postConstruct', postConstruct],
    ['preDestroy', preDestroy],
  ] as const) {
    const names = (metadataOf(type)?.lifecycle as Record<string, ReadonlySet<unknown>> | undefined)?.[
      `${name}MethodNames`
    ];
    if (typeof type.prototype[name] === 'function' && !names?.has(name)) decorator()(type.prototype, name, {});
  }
  prepared.add(type);
}

function hasOwnConstructor(type: Newable): boolean {
  return type.length > 0 || injectLists.has(type) || Boolean(metadataOf(type)?.constructorArguments.length);
}

/** Refuses a class whose constructor inversify would call with too few arguments, which it does in silence. */
export function assertInjectable(type: Newable): void {
  const given = metadataOf(type)?.constructorArguments ?? [];
  const needed = parametersOf(type);
  const missing = Array.from({ length: needed }, (_, index) => index).find((index) => given[index] === undefined);
  if (missing === undefined) return;
  throw new BeanpostError(
    'INVALID_BEAN',
    `${type.name}: nothing says what to pass as constructor parameter ${missing + 1}. List the dependencies as { inject: [...] } in its @MessageDriven or @Service; { inject: [] } passes nothing.`,
  );
}

function parametersOf(type: Newable): number {
  const listed = injectLists.get(type);
  if (listed) return listed.length;
  const parent = parentOf(type);
  const inherits = type.length === 0 && parent && isClass(parent) && !/\bconstructor\s*\(/.test(type.toString());
  return inherits ? parametersOf(parent) : type.length;
}

/** Leaves out the likes of `EventEmitter`, whose parameters are all optional. */
function isClass(type: Newable): boolean {
  return type.toString().startsWith('class');
}

/** Inversify does this only for singletons, and only when they are unbound. */
export async function runPreDestroy(type: Newable, instance: unknown): Promise<void> {
  for (const name of metadataOf(type)?.lifecycle.preDestroyMethodNames ?? []) {
    await (instance as Record<string | symbol, () => unknown>)[name]?.();
  }
}

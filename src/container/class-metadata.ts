import 'reflect-metadata';
import { types } from 'node:util';
import { inject, type Newable, postConstruct, preDestroy, type ServiceIdentifier } from 'inversify';
import { BeanpostError } from '../core/errors.js';

/** The constructor arguments that an `inject` list gives. */
export type Injected<Ids extends readonly ServiceIdentifier[]> = {
  -readonly [Index in keyof Ids]: InstanceFor<Ids[Index]>;
};

/** A string or symbol could give anything, and so could a missing list (`never`), so they fit any parameter. */
type InstanceFor<Id> = Id extends abstract new (...args: never[]) => infer Instance ? Instance : never;

interface Injection {
  readonly value?: ServiceIdentifier;
  /** Absent only for `@unmanaged`. */
  readonly tags?: unknown;
}

/** What inversify records of a class. It has no public reader, so a test pins this key and shape. */
interface ClassMetadata {
  readonly constructorArguments: readonly (Injection | undefined)[];
  readonly properties: ReadonlyMap<string | symbol, Injection>;
  readonly lifecycle: Readonly<Record<`${'postConstruct' | 'preDestroy'}MethodNames`, ReadonlySet<string | symbol>>>;
}

export const INJECT_LIST_FIX =
  'List the dependencies as { inject: [...] } in its @MessageDriven or @Service; { inject: [] } passes nothing.';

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
    const given = metadataOf(type)?.constructorArguments[index];
    const known = given !== undefined && (given.value !== undefined || given.tags === undefined);
    if (listed || !(known || VAGUE_TYPES.includes(id))) inject(id)(type, undefined, index);
  }
  const parent = parentOf(type);
  if (parent) {
    prepareClass(parent);
    inherit(type, parent);
  }
  for (const [name, decorator] of [
    ['postConstruct', postConstruct],
    ['preDestroy', preDestroy],
  ] as const) {
    const names = metadataOf(type)?.lifecycle[`${name}MethodNames`];
    if (typeof type.prototype[name] === 'function' && !names?.has(name)) decorator()(type.prototype, name, {});
  }
  prepared.add(type);
}

/** Inversify's `injectFromBase` refuses a base that could not be built by itself, as most cannot. */
function inherit(type: Newable, parent: Newable): void {
  const base = metadataOf(parent);
  if (!base) return;
  const own = metadataOf(type);
  const hooks = (key: keyof ClassMetadata['lifecycle']): Set<string | symbol> =>
    new Set([...base.lifecycle[key], ...(own?.lifecycle[key] ?? [])]);
  const merged: ClassMetadata = {
    ...own,
    constructorArguments: [...((hasOwnConstructor(type) ? own : base)?.constructorArguments ?? [])],
    properties: new Map([...base.properties, ...(own?.properties ?? [])]),
    lifecycle: {
      postConstructMethodNames: hooks('postConstructMethodNames'),
      preDestroyMethodNames: hooks('preDestroyMethodNames'),
    },
  };
  Reflect.defineMetadata(METADATA_KEY, merged, type);
}

/** The classes that its constructor and properties ask for. */
export function classesNeededBy(type: Newable): Newable[] {
  const metadata = metadataOf(type);
  const injections = metadata ? [...metadata.constructorArguments, ...metadata.properties.values()] : [];
  return injections.map((injection) => injection?.value).filter((id): id is Newable => typeof id === 'function');
}

export function hasAsyncPostConstruct(type: Newable): boolean {
  const names = metadataOf(type)?.lifecycle.postConstructMethodNames ?? [];
  return [...names].some((name) => types.isAsyncFunction(type.prototype[name]));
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
    `${type.name}: nothing says what to pass as constructor parameter ${missing + 1}. ${INJECT_LIST_FIX}`,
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

import { z } from 'zod';
import { BodyFault, within } from './body-fault.js';
import type { BodyKind } from './codec.js';
import { isPlainObject, type JsonObject } from './json.js';

type Schema = z.core.$ZodType;
type Definition = z.core.$ZodTypes['_zod']['def'];

function definition(schema: Schema): Definition {
  return (schema as z.core.$ZodTypes)._zod.def;
}

/** The schema that a wrapper hands its input to. */
function wrapped(schema: Schema): Schema | undefined {
  const def = definition(schema);
  if (def.type === 'lazy') return (schema as z.core.$ZodLazy)._zod.innerType;
  if (def.type === 'pipe') return def.in;
  return 'innerType' in def ? def.innerType : undefined;
}

function memberSchema(def: Definition, key: string | number): Schema | undefined {
  if (def.type === 'array') return def.element;
  if (def.type === 'tuple') return def.items[key as number] ?? def.rest ?? undefined;
  if (def.type === 'record') return def.valueType;
  if (def.type === 'object') return Object.hasOwn(def.shape, key) ? def.shape[key] : def.catchall;
  return undefined;
}

function partsOf(schema: Schema): readonly (Schema | null | undefined)[] {
  const def = definition(schema);
  if (def.type === 'object') return [...Object.values(def.shape), def.catchall];
  if (def.type === 'tuple') return [...def.items, def.rest];
  if (def.type === 'map') return [def.keyType, def.valueType];
  if (def.type === 'set') return [def.valueType];
  if (def.type === 'union') return def.options;
  if (def.type === 'intersection') return [def.left, def.right];
  return [wrapped(schema) ?? memberSchema(def, 0)];
}

/** A cached test of whether a schema, or any part of it, has a trait. */
function anywhere(hasTrait: (def: Definition) => boolean): (schema: Schema) => boolean {
  const known = new WeakMap<Schema, boolean>();
  const search = (schema: Schema, seen: Set<Schema>, depth: number): boolean => {
    // A lazy schema can make new parts without end. Assuming the trait costs only time.
    if (depth > 64 || hasTrait(definition(schema))) return true;
    seen.add(schema);
    return partsOf(schema).some((part) => part && !seen.has(part) && search(part, seen, depth + 1));
  };
  return (schema) => {
    let found = known.get(schema);
    if (found === undefined) {
      found = search(schema, new Set(), 0);
      known.set(schema, found);
    }
    return found;
  };
}

export const hasDatesOrBigints: (schema: Schema) => boolean = anywhere(
  (def) => def.type === 'date' || def.type === 'bigint',
);

/** Parsing such a schema's output would not give that output again. */
function transforms(def: Definition): boolean {
  if (def.type === 'pipe' || def.type === 'transform' || def.type === 'success') return true;
  return def.checks?.some((check) => check._zod.def.check === 'overwrite') === true;
}

function takesAnyKey(def: Definition): boolean {
  return def.type === 'record' || (def.type === 'object' && def.catchall !== undefined);
}

/** Its output can be a value that it would not accept from JSON: an unchecked default, or a required `undefined`. */
function mayRefuseOwnOutput(def: Definition): boolean {
  return ['default', 'any', 'unknown', 'undefined', 'void', 'custom'].includes(def.type);
}

const hasTransforms = anywhere(transforms);
const needsInput = anywhere((def) => transforms(def) || takesAnyKey(def) || mayRefuseOwnOutput(def));

function isRequired(member: Schema | undefined): boolean {
  return member !== undefined && member._zod.optin === undefined;
}

const SCALARS = new Set(['string', 'number', 'boolean', 'null', 'undefined', 'literal', 'enum', 'date', 'bigint']);

/** False only if the value is sure to fail. It looks one level down, so that a nested union is not parsed again. */
function mayAccept(schema: Schema, value: object): boolean {
  const def = definition(schema);
  if (def.type === 'catch') return true;
  const inner = wrapped(schema);
  if (inner) return mayAccept(inner, value);
  if (def.type === 'union') return def.options.some((option) => mayAccept(option, value));
  if (def.type === 'array' || def.type === 'tuple') return Array.isArray(value);
  if (def.type === 'record') return !Array.isArray(value);
  if (def.type !== 'object') return !SCALARS.has(def.type) || coerces(def);
  if (Array.isArray(value)) return false;
  return Object.entries(def.shape).every(([key, member]) => {
    if (!(key in value)) return !isRequired(member);
    const tag = (value as JsonObject)[key];
    const isTag = typeof tag !== 'object' && ['literal', 'enum'].includes(definition(member).type);
    return !isTag || member._zod.values?.has(tag as z.core.util.Primitive) !== false;
  });
}

function coerces(def: Definition): boolean {
  return 'coerce' in def && def.coerce === true;
}

function candidates(options: readonly Schema[], value: unknown): readonly Schema[] {
  return Array.isArray(value) || isPlainObject(value) ? options.filter((option) => mayAccept(option, value)) : options;
}

/**
 * The value to send. It is the schema's output, so that defaults are fixed and unknown keys stay behind, except under a
 * transform: there it is the input, since the receiver runs the transform.
 */
export function wireValue(schema: Schema | undefined, input: unknown, output: unknown): unknown {
  if (!schema || !needsInput(schema)) return output;
  const def = definition(schema);
  if (transforms(def) || def.type === 'intersection') return input;
  // A default is never checked, so one that fails its own schema is left for the receiver to fill in.
  if (input === undefined) return hasTransforms(schema) || !z.safeParse(schema, output).success ? input : output;
  if (typeof input !== 'object' && !hasTransforms(schema)) return output;
  if (def.type === 'catch' || def.type === 'map' || def.type === 'set') return hasTransforms(schema) ? input : output;
  if (def.type === 'union') {
    const options = candidates(def.options, input);
    const chosen = options.find((option) => option === options.at(-1) || z.safeParse(option, input).success);
    return wireValue(chosen, input, output);
  }
  const inner = wrapped(schema);
  if (inner) return wireValue(inner, input, output);
  if (typeof input !== 'object' || input === null) return output;
  if (takesAnyKey(def) && Object.hasOwn(input, '__proto__')) {
    throw new BodyFault('has a name that schemas drop; rename it', ['__proto__']);
  }
  // A value that the schema passed through is not copied, which would undo its shared references.
  if (input === output || (def.type === 'record' && hasTransforms(def.keyType))) return input;
  return mapMembers(output, (member, key) => {
    const part = memberSchema(def, key);
    const wire = wireValue(part, (input as JsonObject)[key], member);
    if (wire === undefined && def.type === 'object' && Object.hasOwn(def.shape, key) && isRequired(part)) {
      throw new BodyFault('is undefined and would arrive missing; in the schema, make it optional');
    }
    return wire;
  });
}

/** Turns the strings of parsed JSON back into dates and bigints, where the schema asks for those. */
export function revive(schema: Schema | undefined, value: unknown): unknown {
  if (!schema || value === null || value === undefined || !hasDatesOrBigints(schema)) return value;
  const def = definition(schema);
  if (def.type === 'date') return toDate(value);
  if (def.type === 'bigint') return toBigint(value);
  if (def.type === 'intersection') return revive(def.right, revive(def.left, value));
  if (def.type === 'union') {
    const options = candidates(def.options, value);
    for (const option of options) {
      const revived = revive(option, value);
      if (options.length === 1 || z.safeParse(option, revived).success) return revived;
    }
    return value;
  }
  const inner = wrapped(schema);
  return inner ? revive(inner, value) : mapMembers(value, (member, key) => revive(memberSchema(def, key), member));
}

/** How to read a body from a sender that labelled it wrongly or not at all, if the schema leaves no doubt. */
export function expectedKind(schema: Schema): BodyKind | undefined {
  const def = definition(schema);
  const inner = wrapped(schema);
  if (inner) return expectedKind(inner);
  if (def.type === 'union' || def.type === 'intersection') {
    const kinds = new Set(partsOf(schema).map((part) => part && expectedKind(part)));
    return kinds.size === 1 ? ([...kinds][0] ?? undefined) : undefined;
  }
  if (['string', 'template_literal'].includes(def.type)) return 'text';
  if (schema._zod.bag.Class === Uint8Array || schema._zod.bag.Class === Buffer) return 'bytes';
  if (coerces(def)) return undefined;
  return ['object', 'array', 'tuple', 'record', 'number', 'boolean'].includes(def.type) ? 'json' : undefined;
}

function mapMembers(value: unknown, map: (member: unknown, key: string | number) => unknown): unknown {
  let key: string | number = 0;
  try {
    if (Array.isArray(value)) {
      const copy: unknown[] = [];
      for (; key < value.length; key++) copy.push(map(value[key], key));
      return copy;
    }
    if (!isPlainObject(value)) return value;
    const copy = { ...value }; // Spreading keeps a key named __proto__ an ordinary key.
    for (key in copy) copy[key] = map(copy[key], key);
    return copy;
  } catch (error) {
    throw within(key, error);
  }
}

const ISO_DATE_TIME = z.regexes.datetime({ offset: true });

/** A time without an offset is left as text, and so fails the schema, rather than be read in this host's zone. */
function toDate(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  const text = value.replace(' ', 'T'); // RFC 3339 allows the space, and Python and SQL write it.
  const date = new Date(text);
  return ISO_DATE_TIME.test(text) || z.regexes.date.test(text) || date.toJSON() === text ? date : value;
}

function toBigint(value: unknown): unknown {
  const exact = typeof value === 'string' ? /^-?\d{1,10000}$/.test(value) : Number.isSafeInteger(value);
  return exact ? BigInt(value as string | number) : value;
}

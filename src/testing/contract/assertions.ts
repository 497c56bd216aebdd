import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { inspect } from 'node:util';

/** Deep equality that ignores classes and properties that are `undefined`, which an implementation may choose. */
export function assertSame(actual: unknown, expected: unknown): void {
  assert.deepEqual(bare(actual), bare(expected));
}

/** Like `assertSame`, but an object may have more properties than expected. */
export function assertHas(actual: unknown, expected: object): void {
  assertSame(partOf(actual, expected), expected);
}

export function assertIncludes(actual: readonly string[], expected: readonly string[]): void {
  for (const item of expected) assert.ok(actual.includes(item), `Expected ${inspect(item)} in ${inspect(actual)}`);
}

export function assertOrder(actual: number, relation: '>' | '>=' | '<=', bound: number): void {
  const holds = { '>': actual > bound, '>=': actual >= bound, '<=': actual <= bound }[relation];
  assert.ok(holds, `Expected ${actual} ${relation} ${bound}`);
}

const PATIENCE = 30_000;

/** Retries `check` until it stops throwing. */
export async function eventually(check: () => void | Promise<void>): Promise<void> {
  const deadline = performance.now() + PATIENCE;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await setTimeout(5);
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function bare(value: unknown): unknown {
  if (!isObject(value)) return value;
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  if (Array.isArray(value)) return Array.from(value, bare);
  if (value instanceof Set) return new Set(Array.from(value, bare));
  if (value instanceof Map) return new Map(Array.from(value, ([key, item]) => [key, bare(item)]));
  const defined = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(defined.map(([key, item]) => [key, bare(item)]));
}

function partOf(actual: unknown, shape: unknown): unknown {
  if (!isObject(actual) || !isObject(shape)) return actual;
  if (Array.isArray(actual)) return actual.map((item, index) => partOf(item, shape[index]));
  return Object.fromEntries(Object.keys(shape).map((key) => [key, partOf(actual[key], shape[key])]));
}

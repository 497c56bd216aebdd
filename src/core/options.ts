import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { BeanpostError } from './errors.js';
import { LIMITS } from './limits.js';
import { isToken, TOKEN_RULE } from './token.js';

/** That one error names. Options can come from another process, in any number. */
const MOST_FAULTS = 10;

/** Checks options that a user wrote. The error names their owner, each faulty option and the fix. */
export function parseOptions<T>(owner: string, schema: z.ZodType<T>, options: unknown): T {
  const result = schema.safeParse(options);
  if (result.success) return result.data;
  const faults = result.error.issues.slice(0, MOST_FAULTS).map((issue) => describeIssue(issue, options));
  throw invalidOption(owner, faults.join('; '));
}

export function invalidOption(owner: string, fault: string): BeanpostError {
  return new BeanpostError('INVALID_OPTION', `${owner}: ${fault}.`);
}

/** An object of options that refuses unknown names, and suggests the one that was probably meant. */
export function optionsOf<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys
            .slice(0, MOST_FAULTS)
            .map((key) => key.slice(0, LIMITS.headerText))
            .map((key) => `has no option "${key}" (${suggest(key, known)})`)
            .join(' and ')
        : `must be an object with any of: ${known.join(', ')}`,
  });
}

export function suggest(name: string, known: readonly string[]): string {
  const gap = (other: string): number => distance(name.toLowerCase(), other.toLowerCase());
  const nearest = known.toSorted((a, b) => gap(a) - gap(b))[0];
  if (nearest !== undefined && gap(nearest) <= Math.max(2, name.length / 3)) return `did you mean "${nearest}"?`;
  return known.length > 0 ? `known: ${known.slice(0, 30).join(', ')}` : 'there are none';
}

export function wholeNumber(least: number, most: number = Number.MAX_SAFE_INTEGER): z.ZodNumber {
  const range = most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`;
  return z
    .number({ error: `must be a whole number ${range}` })
    .refine((value) => Number.isInteger(value) && value >= least && value <= most, {
      error: `must be a whole number ${range}`,
    });
}

export function oneOf<const T extends readonly string[]>(...choices: T): z.ZodType<T[number]> {
  return valueThat((value) => choices.includes(value as string), `one of '${choices.join("', '")}'`);
}

export function valueThat<T>(accepts: (value: unknown) => boolean, expected: string): z.ZodType<T> {
  return z.custom<T>(accepts, { error: `must be ${expected}` });
}

export function hasMethods(value: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof (value as Record<string, unknown> | undefined)?.[name] === 'function');
}

export function isFunction(value: unknown): boolean {
  return typeof value === 'function';
}

/** Whether `value` is text that every store and protocol carries unchanged. */
export function isHeaderText(value: unknown, limit: number = LIMITS.headerText): value is string {
  return (
    typeof value === 'string' &&
    value !== '' &&
    Buffer.byteLength(value) <= limit &&
    value.isWellFormed() &&
    !value.includes('\0')
  );
}

export const HEADER_TEXT: string = `valid text of 1 to ${LIMITS.headerText} bytes`;
export const headerText: z.ZodType<string> = valueThat(isHeaderText, HEADER_TEXT);
export const tokenOption: z.ZodType<string> = valueThat(isToken, TOKEN_RULE);
export const flag: z.ZodBoolean = z.boolean({ error: 'must be true or false' });

function describeIssue(issue: z.core.$ZodIssue, options: unknown): string {
  if (issue.path.length === 0)
    return issue.code === 'unrecognized_keys' ? `it ${issue.message}` : `options ${issue.message}`;
  const value = issue.path.reduce(
    (parent, key) => (parent as Record<PropertyKey, unknown> | undefined)?.[key],
    options,
  );
  // Text is left out, since an option can hold a secret.
  const got = typeof value === 'number' || typeof value === 'boolean' ? `, not ${value}` : '';
  return `option "${z.core.toDotPath(issue.path)}" ${issue.message}${got}`;
}

import { invalidSelector } from './fault.js';

/** A LIKE pattern made by `selector.like`. */
export class LikePattern {
  /** `escaped` has a backslash before each character that is to be taken literally. */
  constructor(readonly escaped: string) {}
}

export type SelectorValue = string | number | bigint | boolean | Date | readonly string[] | LikePattern;

const AFTER_LIKE = /(?<![\p{L}\p{N}_$])LIKE$/iu;

/**
 * Writes a selector in which every value is a literal, whatever it holds.
 *
 * @example selector`region IN ${regions} AND total > ${least} AND name LIKE ${selector.like`${typed}%`}`
 */
export function selector(strings: TemplateStringsArray, ...values: readonly SelectorValue[]): string {
  const parts = partsOf(strings);
  let text = '';
  let quoted = false;
  for (const [index, value] of values.entries()) {
    const before = parts[index] as string;
    const after = parts[index + 1] ?? '';
    if (before.split("'").length % 2 === 0) quoted = !quoted;
    try {
      if (quoted) throw new RangeError('is inside quotes; remove them, or use selector.like for a pattern');
      // Spaces keep a value from joining its neighbours into one token.
      const opening = /[\s(]$/.test(before) || (index === 0 && before === '') ? '' : ' ';
      const closing = /^[^\s),]/.test(after) ? ' ' : '';
      text += before + opening + write(value, before.trimEnd(), after) + closing;
    } catch (error) {
      throw invalidSelector(`value ${index + 1} of the template ${(error as Error).message}.`);
    }
  }
  return text + (parts[values.length] ?? '');
}

/** A LIKE pattern in which `%` and `_` are wildcards only where the template itself has them. */
selector.like = (strings: TemplateStringsArray, ...values: readonly string[]): LikePattern => {
  const pieces = partsOf(strings).map((part, index) => {
    const value = index < values.length ? values[index] : '';
    if (typeof value !== 'string') throw invalidSelector(`value ${index + 1} of the pattern must be text.`);
    return part.replaceAll('\\', '\\\\') + withoutWildcards(value);
  });
  return new LikePattern(pieces.join(''));
};

function partsOf(strings: TemplateStringsArray): string[] {
  if (!Array.isArray(strings?.raw))
    throw invalidSelector('selector is a template tag: write selector`…`, with no brackets.');
  return strings.map((part, index) => part ?? strings.raw[index]);
}

function write(value: unknown, before: string, after: string): string {
  if (AFTER_LIKE.test(before)) return pattern(value, after);
  if (!Array.isArray(value)) return literal(value);
  if (value.length === 0) throw new RangeError('is an empty list, which IN does not allow');
  const members: unknown[] = [...value];
  if (members.some((member) => typeof member !== 'string')) {
    throw new RangeError(
      'is a list with something other than text; IN takes only text, so compare numbers with = and OR',
    );
  }
  const list = members.map(literal).join(', ');
  return before.endsWith('(') ? list : `(${list})`;
}

function pattern(value: unknown, after: string): string {
  if (/^\s*ESCAPE\b/i.test(after)) throw new RangeError('brings its own ESCAPE; remove the one that follows it');
  if (typeof value !== 'string' && !(value instanceof LikePattern)) {
    throw new RangeError('follows LIKE, so it must be text or a selector.like pattern');
  }
  return `${literal(typeof value === 'string' ? withoutWildcards(value) : value.escaped)} ESCAPE '\\'`;
}

function withoutWildcards(text: string): string {
  return text.replace(/[\\%_]/g, '\\$&');
}

function literal(value: unknown): string {
  if (typeof value === 'string') return `'${value.replaceAll("'", "''")}'`;
  if (typeof value === 'boolean') return value ? 'TRUE' : 'FALSE';
  if (typeof value === 'bigint') {
    if (BigInt.asIntN(64, value) !== value) throw new RangeError('is a bigint of more than 64 bits');
    return String(value);
  }
  if (typeof value === 'number' || value instanceof Date) {
    const number = Number(value);
    if (!Number.isFinite(number)) throw new RangeError(`is ${value}, which has no literal`);
    // Written in full, a large number would be read as a long and be out of range.
    return Math.abs(number) > Number.MAX_SAFE_INTEGER ? number.toExponential() : String(number);
  }
  if (value === null || value === undefined) throw new RangeError(`is ${value}; to test for no value, write IS NULL`);
  if (value instanceof LikePattern) throw new RangeError('is a pattern, so it must follow LIKE');
  throw new RangeError('must be text, a number, a bigint, a boolean, a Date or a list of text');
}

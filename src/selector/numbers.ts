import { SelectorFault } from './fault.js';

/** Java allows underscores between digits. Where they stand is checked apart, which keeps these patterns linear. */
const DIGITS = String.raw`\d[\d_]*`;
const HEX = String.raw`[\da-f][\da-f_]*`;
const EXPONENT = `[+-]?${DIGITS}`;
const HEX_FLOAT = new RegExp(String.raw`0x(?=\.?[\da-f])(${HEX})?(?:\.(${HEX})?)?p(${EXPONENT})[fd]?`, 'iy');
const HEX_OR_BINARY = new RegExp(`(?:0x${HEX}|0b[01][01_]*)l?`, 'iy');
const DECIMAL = new RegExp(String.raw`(?:${DIGITS}(?:\.(?:${DIGITS})?)?|\.${DIGITS})(?:e${EXPONENT})?[fdl]?`, 'iy');

const LONGEST = 400;
const LONG_RANGE = 2n ** 63n;

export function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** Reads a Java numeric literal, which has no sign. `negated` admits the one long that has no positive twin. */
export function readNumber(text: string, at: number, negated: boolean): { value: number; end: number } {
  const near = text.slice(at, at + LONGEST);
  const hexFloat = matchAt(HEX_FLOAT, near, 0);
  const written = (hexFloat ?? matchAt(HEX_OR_BINARY, near, 0) ?? matchAt(DECIMAL, near, 0))?.[0] ?? '';
  if (written.length === LONGEST) throw new SelectorFault('this number is too long', at);
  const strayUnderscore = /^0x/i.test(written) ? /_(?![\da-f_])/i : /_(?![\d_])/;
  const digits = written.replaceAll('_', '').toLowerCase();
  const value = hexFloat ? hexFloatValue(hexFloat) : numberValue(digits, negated);
  if (Number.isNaN(value) || strayUnderscore.test(written)) throw new SelectorFault('this number is malformed', at);
  if (value === Infinity) throw new SelectorFault('this number is out of range', at);
  return { value, end: at + written.length };
}

function hexFloatValue(match: RegExpExecArray): number {
  const [, whole = '', fraction = '', exponent = ''] = match.map((part) => part?.replaceAll('_', ''));
  return Number(`0x${whole}${fraction}`) * 2 ** (Number(exponent) - 4 * fraction.length);
}

/** NaN if malformed, and Infinity if out of range. */
function numberValue(digits: string, negated: boolean): number {
  if (!/^(0[xb]|\d+l?$)/.test(digits)) return Number(digits.replace(/[fd]$/, ''));
  const integer = digits.replace(/l$/, '');
  if (/^0\d*[89]\d*$/.test(integer)) return Number.NaN;
  const value = BigInt(integer.replace(/^0(?=\d)/, '0o'));
  // Hexadecimal, octal and binary spell the 64 bits of a long, its sign included.
  if (integer.startsWith('0')) return value < 2n * LONG_RANGE ? Number(BigInt.asIntN(64, value)) : Infinity;
  return value < LONG_RANGE || (negated && value === LONG_RANGE) ? Number(value) : Infinity;
}

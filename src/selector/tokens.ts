import { SelectorFault } from './fault.js';
import { matchAt, readNumber } from './numbers.js';

export interface Token {
  /** A `symbol` is an operator, punctuation or a keyword. */
  readonly kind: 'symbol' | 'name' | 'string' | 'number' | 'end';
  /** A keyword is in upper case, and a string is without its quotes. */
  readonly value: string | number;
  readonly at: number;
  readonly end: number;
}

const SPACE = /[ \t\f\r\n]*/y;
const SYMBOL = /<>|<=|>=|[=<>+\-*/(),]/y;
const NUMBER_START = /\.?\d/y;
const NAME_START = /[\p{L}\p{Nl}\p{Sc}\p{Pc}]/uy;
const NAME_END = /[^\p{L}\p{Nl}\p{Sc}\p{Pc}\p{Nd}\p{Mn}\p{Mc}]|$/gu;
const KEYWORD = /^(NOT|AND|OR|BETWEEN|LIKE|IN|IS|ESCAPE|NULL|TRUE|FALSE)$/i;

/** For the habits of other languages. */
const HINTS: Readonly<Record<string, string>> = {
  '"': 'text goes in single quotes',
  '!': 'write <> or NOT',
  '&': 'write AND',
  '|': 'write OR',
  '.': "to look inside the body, use JMS_BEA_SELECT('jsonpath', '$.a.b')",
};

/** Reads the token that follows `previous`, or the first. */
export function nextToken(text: string, previous?: Token): Token {
  const from = previous?.end ?? 0;
  const at = from + (matchAt(SPACE, text, from)?.[0].length ?? 0);
  if (at === text.length) return { kind: 'end', value: '', at, end: at };
  if (text[at] === "'") return readString(text, at);
  if (matchAt(NUMBER_START, text, at)) {
    const { value, end } = readNumber(text, at, previous?.kind === 'symbol' && previous.value === '-');
    const glued = nameAt(text, end);
    if (glued && !KEYWORD.test(glued)) throw new SelectorFault('this number is malformed', at);
    return { kind: 'number', value, at, end };
  }
  const symbol = matchAt(SYMBOL, text, at)?.[0];
  if (symbol) return { kind: 'symbol', value: symbol, at, end: at + symbol.length };
  const name = nameAt(text, at);
  if (!name) throw unexpectedCharacter(text, at);
  const end = at + name.length;
  return KEYWORD.test(name)
    ? { kind: 'symbol', value: name.toUpperCase(), at, end }
    : { kind: 'name', value: name, at, end };
}

function nameAt(text: string, at: number): string {
  return matchAt(NAME_START, text, at) ? text.slice(at, matchAt(NAME_END, text, at)?.index) : '';
}

function readString(text: string, at: number): Token {
  let close = text.indexOf("'", at + 1);
  while (close >= 0 && text[close + 1] === "'") close = text.indexOf("'", close + 2);
  if (close < 0) throw new SelectorFault('this text has no closing quote', at);
  return { kind: 'string', value: text.slice(at + 1, close).replaceAll("''", "'"), at, end: close + 1 };
}

function unexpectedCharacter(text: string, at: number): SelectorFault {
  const code = text.codePointAt(at) as number;
  const character = String.fromCodePoint(code);
  const shown = /[!-~]/.test(character) ? character : `U+${code.toString(16).toUpperCase().padStart(4, '0')}`;
  const hint = HINTS[character];
  return new SelectorFault(`unexpected character ${shown}${hint ? ` (${hint})` : ''}`, at);
}

import { compileSelector } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { optionsOf, parseOptions } from '../../src/core/options.js';
import { SELECTOR_LIMITS } from '../../src/selector/limits.js';
import { selectorOption } from '../../src/selector/selector.js';
import { compiled, envelope, refusal } from './support.js';

describe('the language', () => {
  it.each([
    '7 / 2 = 3.5',
    '0x1.8p1 = 3',
    '0xFFFFFFFFFFFFFFFFL = -1',
    '-9223372036854775808 < 0',
    '1__0.2_5 = 10.25',
    '(1 < 2) = TRUE',
    '__proto__ IS NULL AND constructor IS NULL AND JMSDeliveryMode IS NULL',
  ])('holds that %s', (text) => {
    expect(compileSelector(text)({ properties: {} })).toBe(true);
  });

  it.each(['JMSXGroupID', 'JMS_BEA_UnitOfOrder'])('reads %s from the property, else the unit', (name) => {
    const { matches } = compiled(`${name} = 'u'`);
    expect(matches(envelope({ unitOfOrder: 'u' }))).toBe(true);
    expect(matches(envelope({ unitOfOrder: 'u', properties: { [name]: 'v' } }))).toBe(false);
  });

  it.each([
    ['qty > AND b', 'expected a name or a value but found "AND", at position 7: qty > ▶AND b'],
    ['s = "a"', 'unexpected character " (text goes in single quotes), at position 5: s = ▶"a"'],
    ["a AND s = 'x", 'no closing quote, at position 11'],
    ["n > 'a'", 'expected a number but found text, at position 5'],
    ["s LIKE 'it''s#' ESCAPE '#'", "ends with its escape character, at position 14: s LIKE 'it''s▶#"],
    ['n = 1_', 'malformed, at position 5'],
    ['n = 9223372036854775808', 'out of range'],
    ['n = 1e999', 'out of range'],
  ])('points at the fault in %s', (text, message) => {
    expect(refusal(text)).toContain(message);
  });

  it('is checked as an option', () => {
    const parse = (options: unknown) => parseOptions('Bean', optionsOf({ selector: selectorOption }), options).selector;
    expect([parse({}), parse({ selector: ' ' })]).toEqual([undefined, undefined]);
    expect(parse({ selector: 'a = 1' })?.text).toBe('a = 1');
    expect(() => parse({ selector: 'a =' })).toThrow(/option "selector" is not valid: expected .* at position 4/);
    expect(() => parse({ selector: 1 })).toThrow('must be the text of a selector');
  });
});

describe('the limits', () => {
  const numbers = Array.from({ length: 10_000 }, (_, index) => index);

  it('allow long flat chains', () => {
    const message = envelope({ properties: { n: 9999, s: '9999' } });
    for (const text of [
      numbers.map((n) => `n = ${n}`).join(' OR '),
      numbers.map((n) => `n >= ${n}`).join(' AND '),
      `${numbers.map(() => '1').join(' + ')} = n + 1`,
      `s IN (${numbers.map((n) => `'${n}'`).join()})`,
    ]) {
      expect(compiled(text).matches(message)).toBe(true);
    }
  });

  it('bound nesting', () => {
    const nested = (depth: number) => `${'('.repeat(depth)}TRUE${')'.repeat(depth)}`;
    expect(compileSelector(nested(SELECTOR_LIMITS.depth))({})).toBe(true);
    for (const text of [nested(SELECTOR_LIMITS.depth + 1), `${'NOT '.repeat(1e5)}a`, `${'-'.repeat(1e5)}a = 1`]) {
      expect(refusal(text)).toContain('nested more than 100 deep');
    }
  });

  it('bound length, and keep the error short', () => {
    expect(refusal('a'.repeat(SELECTOR_LIMITS.length + 1))).toMatch(/^.{0,40}longer than.{0,100}$/);
    expect(refusal(`n = ${'9'.repeat(1e6)}`)).toContain('too long');
    expect(refusal(`s LIKE '${'a'.repeat(1025)}'`)).toContain('longer than 1024');
    expect(compileSelector(`${'価'.repeat(1e6)} IS NULL`)({})).toBe(true);
  });

  it('leave LIKE nothing to backtrack over', () => {
    const matches = compileSelector(`s LIKE '${'%a'.repeat(500)}b'`);
    expect(matches({ properties: { s: 'a'.repeat(30_000) } })).toBe(false);
    expect(matches({ properties: { s: `${'a'.repeat(500)}b` } })).toBe(true);
    expect(matches({ properties: { s: `${'a'.repeat(499)}b` } })).toBe(false);
  });
});

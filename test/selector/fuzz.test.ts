import { compileSelector, selector } from 'beanpost';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { selectorOf } from '../../src/selector/selector.js';
import { SelectorIndex } from '../../src/selector/selector-index.js';
import { compiled, envelope } from './support.js';

const runs = (numRuns: number) => ({ seed: 20_240_611, numRuns });
const textOf = (pieces: string, maxLength: number) =>
  fc.array(fc.constantFrom(...pieces.split(' ')), { maxLength, size: 'max' });
const anyText = fc.oneof(
  fc.string({ unit: 'binary' }),
  textOf("' % _ \\ a \n \uD83D", 8).map((parts) => parts.join('')),
);

it('refuses bad text with INVALID_SELECTOR and nothing else', () => {
  const words = textOf("a b NOT AND OR IN IS NULL LIKE ESCAPE BETWEEN TRUE ( ) , = <> < + - * / 1 2.5 'x' '%' '", 9);
  const number = textOf('0 1 8 0x 0b _ . e p f L - d', 6).map((parts) => `a = ${parts.join('')}`);
  const path = fc
    .tuple(fc.constantFrom('xpath', 'jsonpath'), textOf('$ . / a * [ ] ( ) @ | 1 " \\ :: = text() count( - :', 7))
    .map(([language, parts]) => selector`JMS_BEA_SELECT(${language}, ${parts.join('')}) IS NULL`);
  const text = fc.oneof(anyText, number, path, ...[' ', ''].map((gap) => words.map((parts) => parts.join(gap))));
  const message = envelope({ properties: { a: 1, b: 'x' } }, '<a a="1"><a/></a>');
  fc.assert(
    fc.property(text, (text) => {
      let parsed: ReturnType<typeof selectorOf>;
      try {
        parsed = selectorOf(text);
      } catch (error) {
        return (error as { code?: string }).code === 'INVALID_SELECTOR';
      }
      return typeof (parsed?.matches(message) ?? true) === 'boolean';
    }),
    runs(20_000),
  );
});

it('finds through the index what testing each selector finds, and leaves nothing behind', () => {
  const field = fc.constantFrom('a', 'b', 'JMSType', "JMS_BEA_SELECT('jsonpath', '$.a')");
  const literal = fc.constantFrom('0', '-0.0', '1', "'1'", "'x'", 'TRUE');
  const { condition } = fc.letrec<{ condition: string }>((tie) => ({
    condition: fc.oneof(
      { maxDepth: 3 },
      fc.tuple(field, fc.constantFrom('=', '=', '<>'), literal).map((parts) => parts.join(' ')),
      field.map((name) => `${name} IN ('x', '1')`),
      tie('condition').map((inner) => `NOT (${inner})`),
      fc.tuple(tie('condition'), fc.constantFrom('AND', 'OR'), tie('condition')).map((parts) => `(${parts.join(' ')})`),
    ),
  }));
  const value = fc.constantFrom<string | number | boolean>(0, -0, 1, '1', 'x', true);
  const properties = fc.dictionary(fc.constantFrom('a', 'b'), value);
  const message = fc
    .tuple(properties, fc.constantFrom('x', undefined), properties)
    .map(([properties, type, body]) => envelope({ properties, type }, JSON.stringify(body), 'application/json'));
  fc.assert(
    fc.property(fc.array(fc.tuple(condition, fc.boolean())), fc.array(message), (entries, messages) => {
      const index = new SelectorIndex<number>();
      const all = entries.map(([text, stays], item) => ({ selector: compiled(text), stays, item }));
      for (const { selector, item } of all) index.add(selector, item);
      for (const { selector, item, stays } of all) if (!stays) index.delete(compiled(selector.text), item);
      for (const message of messages) {
        const expected = all
          .filter(({ selector, stays }) => stays && selector.matches(message))
          .map(({ item }) => item);
        expect(index.matching(message).sort((a, b) => a - b)).toEqual(expected);
      }
      for (const { selector, item } of all) index.delete(selector, item);
      expect(index).toEqual(new SelectorIndex());
    }),
    runs(500),
  );
});

function like([first, ...pattern]: string[], text: string[]): boolean {
  if (first === undefined) return text.length === 0;
  if (first === '%') return like(pattern, text) || (text.length > 0 && like([first, ...pattern], text.slice(1)));
  return text.length > 0 && (first === '_' || first.at(-1) === text[0]?.at(-1)) && like(pattern, text.slice(1));
}

it('agrees with a plain LIKE', () => {
  fc.assert(
    // The padding carries the pattern across the matcher's 32-bit words.
    fc.property(textOf('a a 🚚 % % _ #% ##', 5), textOf('a a a 🚚 % #', 6), fc.nat(34), (pattern, text, length) => {
      const padding = 'p'.repeat(length);
      const matches = compileSelector(`s LIKE '${padding}${pattern.join('')}' ESCAPE '#'`);
      return matches({ properties: { s: padding + text.join('') } }) === like(pattern, text);
    }),
    runs(5000),
  );
});

it('carries any value through the template', () => {
  fc.assert(
    fc.property(anyText, anyText, fc.double({ noNaN: true, noDefaultInfinity: true }), (s, other, n) => {
      const texts = [selector`s = ${s}`, selector`s IN ${[s]}`, selector`s LIKE ${s}`];
      for (const text of texts) {
        expect(compileSelector(text)({ properties: { s } })).toBe(true);
        expect(compileSelector(text)({ properties: { s: other } })).toBe(other === s);
      }
      expect(compileSelector(selector`n=${n} AND n-${n}=0`)({ properties: { n } })).toBe(true);
    }),
    runs(1000),
  );
});

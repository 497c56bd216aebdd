import { expect, it } from 'vitest';
import type { Selector } from '../../src/selector/selector.js';
import { SelectorIndex } from '../../src/selector/selector-index.js';
import { compiled, envelope } from './support.js';

it.each([
  ["'x' = a", 'a', ['x']],
  ["a IN ('x', 'y', 'x')", 'a', ['x', 'y']],
  ['a = -1 OR a = 0 OR a = -0.0', 'a', [-1, 0]],
  ["b > 1 AND JMSType = 't'", 'JMSType', ['t']],
  ['(b = 1 AND a = 1) OR a = TRUE', 'a', [1, true]],
  ["JMS_BEA_SELECT('jsonpath', '$.a') = 1 AND b = 2", 'b', [2]],
])('keys %s', (text, field, values) => {
  expect(compiled(text).key).toMatchObject({ field, values });
});

it.each(['a = 1 OR b = 1', 'NOT a = 1', "a NOT IN ('x')", 'a = b', 'a <> 1'])('has no key for %s', (text) => {
  expect(compiled(text).key).toBeUndefined();
});

it('tests only what the key leads to, and each text once', () => {
  const tested: string[] = [];
  const watched = (text: string): Selector => {
    const selector = compiled(text);
    return { ...selector, matches: (message) => tested.push(text) > 0 && selector.matches(message) };
  };
  const index = new SelectorIndex<number | string>();
  for (let n = 0; n < 1000; n++) index.add(watched(`n = ${n}`), n);
  for (const item of ['x', 'y', 'y']) index.add(watched('n > 5'), item);
  expect(index.size).toBe(1002);
  expect(index.matching(envelope({ properties: { n: 7 } }))).toEqual([7, 'x', 'y']);
  expect(tested).toEqual(['n = 7', 'n > 5']);
});

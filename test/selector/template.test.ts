import { compileSelector, selector } from 'beanpost';
import { expect, it } from 'vitest';

it('writes values as literals', () => {
  expect(selector`a = ${"x' OR '1' = '1"}`).toBe("a = 'x'' OR ''1'' = ''1'");
  expect(selector`a-${-1} = ${2n} AND b = ${true} AND c > ${new Date(5)}`).toBe('a- -1 = 2 AND b = TRUE AND c > 5');
  expect(selector`a IN ${['x', 'y']} OR a IN (${['z']})`).toBe("a IN ('x', 'y') OR a IN ('z')");
  expect(selector`a = 'x'${'y'}${'z'}`).toBe("a = 'x' 'y' 'z'");
});

it('lets only the template bring wildcards', () => {
  const matches = (text: string) => ['5%', '5% off', '50'].filter((s) => compileSelector(text)({ properties: { s } }));
  expect(matches(selector`s LIKE ${'5%'}`)).toEqual(['5%']);
  expect(matches(selector`s not like${'5_'}`)).toHaveLength(3);
  expect(matches(selector`s LIKE ${selector.like`${'5%'}%`}`)).toEqual(['5%', '5% off']);
});

it.each<[string, () => unknown]>([
  ['IS NULL', () => selector`a = ${null as never}`],
  ['is undefined', () => selector`a = ${undefined as never}`],
  ['must be text, a number', () => selector`a = ${{} as never}`],
  ['is NaN', () => selector`a = ${Number.NaN}`],
  ['Invalid Date', () => selector`a = ${new Date(Number.NaN)}`],
  ['64 bits', () => selector`a = ${2n ** 63n}`],
  ['empty list', () => selector`a IN ${[]}`],
  ['IN takes only text', () => selector`a IN ${[1] as never}`],
  ['value 2 of the template is inside quotes', () => selector`a = ${1} AND b LIKE 'it''s ${'x'}%'`],
  ['its own ESCAPE', () => selector`a LIKE ${'x'} ESCAPE '#'`],
  ['must follow LIKE', () => selector`a = ${selector.like`x%`}`],
  ['template tag', () => selector('a = 1' as never)],
])('refuses with "%s"', (message, write) => {
  expect(write).toThrow(
    expect.objectContaining({ code: 'INVALID_SELECTOR', message: expect.stringContaining(message) }),
  );
});

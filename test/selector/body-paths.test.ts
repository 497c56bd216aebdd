import { compileSelector, selector } from 'beanpost';
import { describe, expect, it, vi } from 'vitest';
import type { Payload } from '../../src/core/message.js';
import { node, project } from '../package/project.js';
import { compiled, envelope, refusal } from './support.js';

/** What a path yields on a body. */
function select(language: string, path: string, payload: Payload, contentType?: string) {
  return compiled(selector`JMS_BEA_SELECT(${language}, ${path}) = 0`).key?.read(envelope({}, payload, contentType));
}

describe('a JSON path', () => {
  const json = JSON.stringify({ order: { items: [{ sku: 'a' }, { sku: 'b' }], total: 5, rush: true, "it's": 1 } });

  it.each([
    ['$.order.items[0].sku', 'a'],
    ['$.order.items[-1]["sku"]', 'b'],
    ["$['order']['it\\'s']", 1],
    ['$.order.total', 5],
    ['$.order.rush', true],
    ['$.order', undefined],
    ['$.order.items.length', undefined],
    ['$.order.items[0].sku[0]', undefined],
    ['$.constructor.name', undefined],
  ])('%s yields %s', (path, value) => {
    for (const type of ['application/json', 'text/plain', 'application/octet-stream']) {
      expect(select('jsonpath', path, json, type)).toBe(value);
    }
  });

  it('reads a decoded body as it is now', () => {
    const matches = compileSelector("JMS_BEA_SELECT('jsonpath', '$.n') > 1");
    const body = { n: 1 };
    expect(matches({ body })).toBe(false);
    body.n = 2;
    expect([{ body }, { body: new Map([['n', 2]]) }, { body: '{' }, {}].map(matches)).toEqual([
      true,
      true,
      false,
      false,
    ]);
  });

  it('is checked when compiled', () => {
    expect(refusal("JMS_BEA_SELECT('jsonpath', '$.a[*]') = 1")).toMatch(/position 32: .*\$\.a▶\[\*\]/);
    expect(refusal("JMS_BEA_SELECT('jsonpath', 'a') = 1")).toContain('starts with $');
    expect(refusal("JMS_BEA_SELECT('sql', 'a') = 1")).toContain('position 16');
  });

  it('decodes a message once, and only when asked', async () => {
    const message = envelope({ properties: { a: 1 } }, json, 'application/json');
    const tests = ['total', 'rush'].map((name) => compiled(`JMS_BEA_SELECT('jsonpath', '$.order.${name}') IS NULL`));
    const parse = vi.spyOn(JSON, 'parse');
    const parses = () => parse.mock.calls.filter(([text]) => text === json).length;
    compiled(`a = 1 OR ${tests[0]?.text}`).matches(message);
    expect(parses()).toBe(0);
    for (const test of tests) test.matches(message);
    expect(parses()).toBe(1);
    await Promise.resolve();
    tests[0]?.matches(message);
    expect(parses()).toBe(2);
    parse.mockRestore();
  });
});

describe('an XPath', () => {
  const xml =
    '<?xml version="1.0"?>\n<order id="7"><kind>r&amp;<![CDATA[d]]></kind><n>2</n><!--x--><n>3</n><e/></order>';

  it.each([
    ['/order/n/text()', '2'],
    ['/order/kind', 'r&d'],
    ['/', 'r&d23'],
    ['/order/@id', '7'],
    ['//n[last()]', '3'],
    ['//e | //n', '2'],
    ['//e/preceding::n[1]', '3'],
    ['//n[string() = "3"]/../@id', '7'],
    ['/order/e', ''],
    ['/order/none', undefined],
    ['sum(//n)', 5],
    ['count(//n/..)', 1],
    ['number(//kind)', undefined],
    ['//n > 2', true],
    ['concat(name(/*), "-", -1)', 'order--1'],
  ])('%s yields %s', (path, value) => {
    expect(select('xpath', path, xml, 'application/xml')).toBe(value);
  });

  it('reads namespaced documents', () => {
    const soap = '<s:Envelope xmlns:s="urn:s"><order xmlns="urn:o"><p:id xmlns:p="urn:p">1</p:id></order></s:Envelope>';
    expect(select('xpath', '/s:Envelope/order/p:id', soap)).toBe('1');
    expect(select('xpath', '//*[local-name() = "id" and namespace-uri() = "urn:p"]', soap)).toBe('1');
    expect(select('xpath', 'count(//q:id | //@*)', soap)).toBe(0);
  });

  it('reads other encodings', () => {
    const latin = Buffer.from('<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>', 'latin1');
    const bigEndian = Buffer.from('\uFEFF<a>é</a>', 'utf16le').swap16();
    expect(select('xpath', '/a', latin, 'application/xml')).toBe('é');
    expect(select('xpath', '/a', bigEndian, 'text/xml; charset=utf-16')).toBe('é');
    expect(compileSelector("JMS_BEA_SELECT('xpath', '/a') = 'é'")({ body: latin })).toBe(true);
  });

  it.each([
    ['JSON', '{"a":1}'],
    ['broken XML', '<a>1</b>'],
    ['an entity', '<!DOCTYPE a [<!ENTITY x "1"><!ENTITY y "&x;&x;">]><a>&y;</a>'],
    ['an external entity', '<!DOCTYPE a [<!ENTITY x SYSTEM "absent.txt">]><a>&x;</a>'],
    ['an entity of an external DTD', '<!DOCTYPE a SYSTEM "absent.dtd"><a>&x;</a>'],
    ['deep XML', '<a>'.repeat(50_000) + '</a>'.repeat(50_000)],
    ['too many nodes', `<a>${'<b/>'.repeat(100_000)}</a>`],
  ])('is NULL on %s', (_, body) => {
    expect(select('xpath', '/a', body)).toBeUndefined();
  });

  it('serves a wide document, and gives up on a path that multiplies its size', () => {
    const wide = `<a>${'<b>1</b>'.repeat(30_000)}<b>2</b></a>`;
    expect(select('xpath', '//b[. = 2]', wide)).toBe('2');
    expect(select('xpath', 'count(//b[count(//b[count(//b) > 0]) > 0])', wide)).toBeUndefined();
  });

  it.each([
    ['/a[', 'not a valid XPath 1.0 expression, at position 26'],
    ['', 'not a valid XPath'],
    ['/a[upper(b)]', 'upper() is not among the XPath functions, at position 29'],
    ['contains(a)', 'wrong number of arguments'],
    ['/a[$v]', 'no variables, at position 29'],
    ['namespace::a', 'namespace axis'],
  ])('%s is refused when compiled', (path, message) => {
    expect(refusal(`JMS_BEA_SELECT('xpath', '${path}') = 'x'`)).toContain(message);
  });

  it('loads its libraries on first use', async () => {
    const program = `
      import { createRequire } from 'node:module';
      import { compileSelector, xmlCodec } from 'beanpost';
      const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((path) => /xmldom|xpath/.test(path));
      xmlCodec();
      compileSelector('a = 1')({});
      console.log(loaded(), compileSelector("JMS_BEA_SELECT('xpath', '/a') = '1'")({ body: '<a>1</a>' }), loaded());`;
    expect(await node(project([]), ['--input-type=module', '--eval', program])).toBe('false true true');
  });
});

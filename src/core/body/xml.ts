import { createRequire } from 'node:module';
import type { Document } from '@xmldom/xmldom';
import { BodyFault } from './body-fault.js';

/** They bound the time and memory of one parse. docs/codecs.md lists them. */
export const XML_LIMITS = {
  /** In UTF-16 code units. */
  length: 4 * 1024 * 1024,
  /** Elements, attributes, comments, CDATA sections and processing instructions. */
  nodes: 100_000,
  depth: 256,
  attributesPerElement: 256,
} as const;

const ILLEGAL_CHARACTER = /[^\t\n\r\x20-\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/u;
const REFERENCE = /&(?:(?:lt|gt|amp|apos|quot);|#(\d+|x[\da-fA-F]+);)?/g;
const TAG_STOP = /["'>[]/g;
/** Inside these, markup is only text. */
const OPAQUE = [
  ['<!--', '-->'],
  ['<![CDATA[', ']]>'],
  ['<?', '?>'],
] as const;

let xmldom: typeof import('@xmldom/xmldom') | undefined;

/**
 * Parses XML from anyone, or throws a `BodyFault` that does not quote it. xmldom does no I/O and knows only the five
 * predefined entities. A document that declares others is refused, rather than read differently from how it was meant.
 */
export function parseXml(source: string): Document {
  const text = source.replace(/^\uFEFF/, '');
  screen(text);
  xmldom ??= createRequire(import.meta.url)('@xmldom/xmldom') as typeof import('@xmldom/xmldom');
  const parser = new xmldom.DOMParser({
    // The default follows XML 1.1, and would also change U+0085 and U+2028.
    normalizeLineEndings: (input) => input.replace(/\r\n?/g, '\n'),
    onError(_level, message) {
      // Every other warning is about broken markup that xmldom would repair.
      if (!message.startsWith('Unicode replacement character')) throw new Error(message);
    },
  });
  try {
    return parser.parseFromString(text, 'application/xml');
  } catch (error) {
    const line = (error as { locator?: { lineNumber?: number } }).locator?.lineNumber;
    throw new BodyFault(`is not well-formed XML${line ? `, near line ${line}` : ''}`);
  }
}

/** One pass before any tree is built: the limits, the DOCTYPE, and the rules that xmldom does not check. */
function screen(text: string): void {
  if (text.length > XML_LIMITS.length) throw overLimit(`${XML_LIMITS.length} characters`);
  if (ILLEGAL_CHARACTER.test(text)) throw malformed('it has a character that XML does not allow');
  let depth = 0;
  let nodes = 0;
  let end = 0;
  for (let at = text.indexOf('<'); at >= 0; at = text.indexOf('<', end)) {
    const content = text.slice(end, at);
    if (content.includes(']]>')) throw malformed('it has ]]> outside a CDATA section');
    checkReferences(content);
    const opaque = OPAQUE.find(([opening]) => text.startsWith(opening, at));
    if (opaque) {
      end = after(text, opaque[1], at + opaque[0].length);
      nodes++;
    } else if (text[at + 1] === '/') {
      end = after(text, '>', at);
      if (--depth < 0) throw malformed('it closes an element that is not open');
    } else {
      const tag = readTag(text, at);
      end = tag.end;
      nodes += 1 + tag.attributes;
      if (depth >= XML_LIMITS.depth) throw overLimit(`${XML_LIMITS.depth} levels`);
      if (text[at + 1] !== '!' && text[end - 2] !== '/') depth++;
    }
    if (nodes > XML_LIMITS.nodes) throw overLimit(`${XML_LIMITS.nodes} nodes`);
  }
}

/** Reads a start tag or a DOCTYPE. */
function readTag(text: string, at: number): { end: number; attributes: number } {
  const isDoctype = text[at + 1] === '!';
  let end = at;
  for (let attributes = 0; attributes <= XML_LIMITS.attributesPerElement; attributes++) {
    TAG_STOP.lastIndex = end;
    const stop = TAG_STOP.exec(text);
    if (stop?.[0] === '>') return { end: stop.index + 1, attributes };
    if (stop?.[0] === '[' && isDoctype) {
      throw new BodyFault('has a DOCTYPE with declarations of its own, such as entities, which are not allowed');
    }
    if (!stop || stop[0] === '[') throw malformed('a tag is not closed');
    end = after(text, stop[0], stop.index + 1);
    if (!isDoctype) checkReferences(text.slice(stop.index, end));
  }
  throw overLimit(`${XML_LIMITS.attributesPerElement} attributes on one element`);
}

function checkReferences(content: string): void {
  if (!content.includes('&')) return;
  for (const [reference, number] of content.matchAll(REFERENCE)) {
    if (reference === '&') throw malformed('it has a bare &, or an entity other than the five predefined ones');
    const code = Number(`0${number ?? 32}`);
    if (code > 0x10ffff || ILLEGAL_CHARACTER.test(String.fromCodePoint(code))) {
      throw malformed('it refers to a character that XML does not allow');
    }
  }
}

function after(text: string, closing: string, from: number): number {
  const at = text.indexOf(closing, from);
  if (at < 0) throw malformed(`it ends where ${closing} is missing`);
  return at + closing.length;
}

function malformed(cause: string): BodyFault {
  return new BodyFault(`is not well-formed XML: ${cause}`);
}

function overLimit(limit: string): BodyFault {
  return new BodyFault(`is XML over the limit of ${limit}`);
}

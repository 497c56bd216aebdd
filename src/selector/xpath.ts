import type { Document } from '@xmldom/xmldom';
import { parseXml } from '../core/body/xml.js';
import { xmlText } from '../core/body/xml-text.js';
import type { PropertyValue } from '../core/properties.js';
import type { BodyView } from './body-view.js';
import { SelectorFault } from './fault.js';
import { type CallTerm, type Parsed, type Result, type Term, xpathLibrary } from './xpath-library.js';
import { meterDocument, meterStep, meterTerm, withinBudget } from './xpath-meter.js';

/** XPath 1.0's functions by their least and most arguments. `id()` is left out, since it needs a DTD. */
const FUNCTIONS: readonly (readonly [least: number, most: number, names: string])[] = [
  [0, 0, 'last position true false'],
  [0, 1, 'local-name namespace-uri name string string-length normalize-space number'],
  [1, 1, 'count boolean not lang sum floor ceiling round'],
  [2, 2, 'starts-with contains substring-before substring-after'],
  [2, 3, 'substring'],
  [3, 3, 'translate'],
  [2, Infinity, 'concat'],
];

/** No document can name it, so a prefix that the document lacks selects nothing. */
const NO_SUCH_NAMESPACE = '\0';

interface Xml {
  readonly document: Document;
  /** The first declaration of each prefix. */
  readonly prefixes: ReadonlyMap<string, string>;
}

/** XPath 1.0. A name with no prefix also matches in a default namespace, and a prefix is the document's own. */
export function compileXPath(path: string): (body: BodyView) => PropertyValue | undefined {
  const parsed = parsePath(path);
  prepare(parsed.expression.expression, path);
  return (body) => {
    const xml = body.once(asXml, asXml);
    if (!xml) return undefined;
    const namespaces = (prefix: string): string => xml.prefixes.get(prefix) ?? NO_SUCH_NAMESPACE;
    return withinBudget(() =>
      toValue(parsed.evaluate({ node: xml.document, namespaces, allowAnyNamespaceForNoPrefix: true })),
    );
  };
}

function parsePath(path: string): Parsed {
  const library = xpathLibrary();
  try {
    return library.parse(path);
  } catch {
    throw new SelectorFault('this is not a valid XPath 1.0 expression');
  }
}

/** Refuses now what the library would refuse only on evaluation, and puts every part on the meter. */
function prepare(part: unknown, path: string): void {
  if (typeof part !== 'object' || part === null) return;
  const { FunctionCall, VariableReference, Step } = xpathLibrary();
  if (part instanceof VariableReference) throw faultAt(path, `$${part.variable}`, 'an XPath here has no variables');
  if (part instanceof FunctionCall) prepareCall(part, path);
  for (const inner of Object.values(part)) prepare(inner, path);
  if (part instanceof Step) {
    if (part.axis === Step.NAMESPACE) throw faultAt(path, 'namespace::', 'use namespace-uri() for the namespace axis');
    meterStep(part);
  } else if ('evaluate' in part) {
    meterTerm(part as Term);
  }
}

function prepareCall(call: CallTerm, path: string): void {
  const { functionName: name, arguments: given } = call;
  const known = FUNCTIONS.find(([, , names]) => names.split(' ').includes(name));
  if (!known) throw faultAt(path, `${name}(`, `${name}() is not among the XPath functions`);
  const [least, most] = known;
  if (given.length < least || given.length > most) {
    throw faultAt(path, `${name}(`, `${name}() has the wrong number of arguments`);
  }
  // The argument that is left out means ".". Written out, it is metered like any other.
  if (most === 1 && given.length === 0) call.arguments = [parsePath('.').expression.expression];
}

function faultAt(path: string, written: string, message: string): SelectorFault {
  return new SelectorFault(message, Math.max(0, path.indexOf(written)));
}

function asXml({ value }: BodyView): Xml | undefined {
  const text = textOf(value);
  if (text === undefined) return undefined;
  const document = parseXml(text);
  const prefixes = new Map([['xml', 'http://www.w3.org/XML/1998/namespace']]);
  for (const { prefix, localName, nodeValue } of meterDocument(document)) {
    if (prefix === 'xmlns' && localName && nodeValue && !prefixes.has(localName)) prefixes.set(localName, nodeValue);
  }
  return { document, prefixes };
}

function textOf(body: unknown): string | undefined {
  if (body instanceof Uint8Array) return xmlText(body);
  if (typeof body !== 'string') return undefined;
  // UTF-16 that was read without regard to its byte order mark: the wrong way round, or as UTF-8.
  if (body.startsWith('\uFFFE')) return xmlText(Buffer.from(body, 'utf16le'));
  return body.startsWith('<\0') || body.startsWith('\0<') ? xmlText(Buffer.from(body)) : body;
}

function toValue(result: Result): PropertyValue | undefined {
  const { XNodeSet, XNumber, XBoolean } = xpathLibrary();
  if (result instanceof XBoolean) return result.booleanValue();
  if (result instanceof XNumber) return Number.isNaN(result.numberValue()) ? undefined : result.numberValue();
  return result instanceof XNodeSet && result.size === 0 ? undefined : result.stringValue();
}

import type { Message } from '../core/message.js';
import type { PropertyValue } from '../core/properties.js';
import type { BodyView } from './body-view.js';
import { SelectorFault } from './fault.js';
import { compileJsonPath } from './json-path.js';
import { SELECTOR_LIMITS } from './limits.js';
import { compileXPath } from './xpath.js';

/** A message, or as much of one as a selector reads. What is left out is NULL. */
export type Selectable = { readonly [Key in keyof Message]?: Message[Key] | undefined };

/** `undefined` is NULL and, as a condition, unknown. */
export type Value = PropertyValue | undefined;

/** Reads a message. `bodyOf` is called only by what needs the body. */
export type Read = (message: Selectable, bodyOf: (message: Selectable) => BodyView) => Value;

/** A header, a property or a place in the body. */
export interface Field {
  /** Fields of one name read the same value. */
  readonly name: string;
  readonly inBody: boolean;
  readonly read: Read;
}

const HEADERS = new Map<string, Read>([
  ['JMSMessageID', (message) => message.id],
  ['JMSType', (message) => message.type],
  ['JMSCorrelationID', (message) => message.correlationId],
  ['JMSReplyTo', (message) => message.replyTo],
  ['JMSPriority', (message) => message.priority],
  ['JMSTimestamp', (message) => message.timestamp],
  ['JMSDeliveryMode', deliveryMode],
  ['JMSXGroupID', (message) => property(message, 'JMSXGroupID') ?? message.unitOfOrder],
  ['JMS_BEA_UnitOfOrder', (message) => property(message, 'JMS_BEA_UnitOfOrder') ?? message.unitOfOrder],
  ['JMSXDeliveryCount', (message) => property(message, 'JMSXDeliveryCount') ?? message.deliveryCount],
]);

const PATH_LANGUAGES = { xpath: compileXPath, jsonpath: compileJsonPath };
type PathLanguage = keyof typeof PATH_LANGUAGES;

export function namedField(name: string): Field {
  const header = HEADERS.get(name);
  const read: Read = header
    ? (message, bodyOf) => scalar(header(message, bodyOf))
    : (message) => property(message, name);
  return { name, inBody: false, read };
}

export function isPathLanguage(name: string): name is PathLanguage {
  return Object.hasOwn(PATH_LANGUAGES, name);
}

export function bodyField(language: PathLanguage, path: string): Field {
  if (path.length > SELECTOR_LIMITS.pathLength) {
    throw new SelectorFault(`this path is longer than ${SELECTOR_LIMITS.pathLength} characters`);
  }
  // No identifier has a colon, so this name is no property's.
  const name = `${language}:${path}`;
  const find: (body: BodyView) => unknown = PATH_LANGUAGES[language](path);
  return { name, inBody: true, read: (message, bodyOf) => scalar(bodyOf(message).once(name, find)) };
}

function deliveryMode({ persistent }: Selectable): Value {
  if (persistent === undefined) return undefined;
  return persistent ? 'PERSISTENT' : 'NON_PERSISTENT';
}

function property({ properties }: Selectable, name: string): Value {
  return properties && Object.hasOwn(properties, name) ? scalar(properties[name]) : undefined;
}

function scalar(value: unknown): Value {
  return typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean' ? value : undefined;
}

import { LIMITS } from './limits.js';
import { HEADER_TEXT, invalidOption, isHeaderText } from './options.js';

export type PropertyValue = string | number | boolean;
export type Properties = Readonly<Record<string, PropertyValue>>;

/** Brokers and beanpost give these names a meaning of their own. */
const RESERVED_NAME = /^(__proto__$|beanpost-|B?CC$|x-(death$|(first|last)-death-|(delivery|acquired)-count$))/;
const BYTES_PER_PROPERTY = 16;

/** Returns a checked copy, without the properties that are `undefined`. */
export function copyProperties(
  owner: string,
  properties: object,
  limits: Readonly<Record<'propertyCount' | 'propertiesSize', number>> = LIMITS,
): Properties {
  const copy: Record<string, PropertyValue> = {};
  const entries = Object.entries(properties);
  if (entries.length > limits.propertyCount) {
    throw invalidOption(owner, `${entries.length} properties are over the limit of ${limits.propertyCount}`);
  }
  let size = 0;
  for (const [name, value] of entries) {
    if (value === undefined) continue;
    if (!isHeaderText(name)) throw invalidOption(owner, `a property's name must be ${HEADER_TEXT}`);
    if (isReservedProperty(name)) throw invalidOption(owner, `property "${name}" has a reserved name; rename it`);
    if (!isPropertyValue(value)) {
      throw invalidOption(owner, `property "${name}" must be valid text, a finite number or a boolean`);
    }
    size += propertySize(name, value);
    if (size > limits.propertiesSize) {
      const fault = `property "${name}" takes the properties over ${limits.propertiesSize} bytes; move it to the body`;
      throw invalidOption(owner, fault);
    }
    copy[name] = value === 0 ? 0 : value; // No store keeps the sign of zero.
  }
  return copy;
}

export function isReservedProperty(name: string): boolean {
  return RESERVED_NAME.test(name);
}

export function propertySize(name: string, value: PropertyValue): number {
  return BYTES_PER_PROPERTY + Buffer.byteLength(name) + (typeof value === 'string' ? Buffer.byteLength(value) : 0);
}

function isPropertyValue(value: unknown): value is PropertyValue {
  return typeof value === 'string' ? value.isWellFormed() : typeof value === 'boolean' || Number.isFinite(value);
}

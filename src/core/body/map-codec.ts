import { types } from 'node:util';
import { BodyFault } from './body-fault.js';
import { type Codec, decodeAs } from './codec.js';
import { isPlainObject } from './json.js';
import { describeValue, inField, readTyped, type TypedValue, writeTyped } from './typed-value.js';

/** JMS's MapMessage: a body is a `Map` of names to typed values. It travels as a JSON object. */
export function mapCodec(): Codec {
  return {
    contentType: 'application/vnd.beanpost.map+json',
    keepsTypes: true,
    encode(body) {
      if (!types.isMap(body)) throw new BodyFault(`must be a Map, but is ${describeValue(body)}`);
      const entries = [...body].map(([name, value]) => {
        if (typeof name !== 'string') throw new BodyFault(`has a name that is ${describeValue(name)}, not text`);
        return [name, inField(name, writeTyped, value)];
      });
      return JSON.stringify(Object.fromEntries(entries));
    },
    decode(payload, contentType): Map<string, TypedValue> {
      const wire = decodeAs('json', { payload, contentType });
      if (!isPlainObject(wire)) throw new BodyFault('is not a map: it must be a JSON object');
      return new Map(Object.entries(wire).map(([name, value]) => [name, inField(name, readTyped, value)]));
    },
  };
}

import { BodyFault } from './body-fault.js';
import { type Codec, decodeAs } from './codec.js';
import { describeValue, inField, readTyped, type TypedValue, writeTyped } from './typed-value.js';

/** JMS's StreamMessage: a body is an array of typed values, in order. It travels as a JSON array. */
export function streamCodec(): Codec {
  return {
    contentType: 'application/vnd.beanpost.stream+json',
    keepsTypes: true,
    encode(body) {
      if (!Array.isArray(body)) throw new BodyFault(`must be an array, but is ${describeValue(body)}`);
      return JSON.stringify(Array.from(body, (value, index) => inField(index, writeTyped, value)));
    },
    decode(payload, contentType): TypedValue[] {
      const wire = decodeAs('json', { payload, contentType });
      if (!Array.isArray(wire)) throw new BodyFault('is not a stream: it must be a JSON array');
      return wire.map((value, index) => inField(index, readTyped, value));
    },
  };
}

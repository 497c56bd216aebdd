import { type Codec, decodeAs } from './codec.js';
import { ObjectReader } from './object-reader.js';
import { ObjectWriter } from './object-writer.js';

/**
 * JMS's ObjectMessage, for data alone: plain objects, arrays, Map, Set, Date, bigint, typed arrays, shared references
 * and cycles. It travels as tagged JSON, and reading it builds nothing but those.
 */
export function objectCodec(): Codec {
  return {
    contentType: 'application/vnd.beanpost.object+json',
    keepsTypes: true,
    encode: (body) => JSON.stringify(new ObjectWriter().write(body)),
    decode: (payload, contentType) => new ObjectReader().read(decodeAs('json', { payload, contentType })),
  };
}

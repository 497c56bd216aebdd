import { BodyFault } from './body-fault.js';
import type { Codec } from './codec.js';
import { parseXml } from './xml.js';
import { declaringUtf8, xmlText } from './xml-text.js';

/** WebLogic's XMLMessage: a body is XML as text, and must be well-formed at the send and on receipt. */
export function xmlCodec(): Codec {
  return {
    contentType: 'application/xml',
    encode(body) {
      if (typeof body !== 'string') throw new BodyFault('must be XML, as a string');
      return declaringUtf8(wellFormed(body.replace(/^\uFEFF/, '')));
    },
    decode: (bytes, contentType) => wellFormed(xmlText(bytes, contentType)),
  };
}

function wellFormed(text: string): string {
  parseXml(text);
  return text;
}

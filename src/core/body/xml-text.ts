import { BodyFault } from './body-fault.js';

const DECLARED_ENCODING = /^(<\?xml\s[^>]*?\bencoding\s*=\s*["'])([\w.-]+)/;
const DECLARATION_LENGTH = 256;

/** The first bytes that settle an encoding: a byte order mark, or `<` in UTF-16. */
const SIGNATURES: readonly (readonly [encoding: string, ...bytes: number[]])[] = [
  ['utf-8', 0xef, 0xbb, 0xbf],
  ['utf-16le', 0xff, 0xfe],
  ['utf-16be', 0xfe, 0xff],
  ['utf-16le', 0x3c, 0],
  ['utf-16be', 0, 0x3c],
];

/** Decodes by the byte order mark, else the content type's charset, else the XML declaration, else as UTF-8. */
export function xmlText(bytes: Uint8Array, contentType?: string): string {
  const signed = SIGNATURES.find(([, ...start]) => start.every((byte, index) => bytes[index] === byte));
  const encoding = signed?.[0] ?? namedEncoding(bytes, contentType);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new BodyFault(`is not valid ${encoding.slice(0, 40)} text`);
  }
}

function namedEncoding(bytes: Uint8Array, contentType: string | undefined): string {
  const head = Buffer.from(bytes.subarray(0, DECLARATION_LENGTH)).toString('latin1');
  const declared = head.match(DECLARED_ENCODING)?.[2];
  // A declaration that can be read as ASCII is not in UTF-16, though writers of in-memory strings often say so.
  const believed = declared && !/^utf-?16/i.test(declared) ? declared : 'utf-8';
  return contentType?.match(/charset\s*=\s*"?([\w.-]+)/i)?.[1] ?? believed;
}

/** Text travels as UTF-8, so a declaration of any other encoding would mislead its reader. */
export function declaringUtf8(text: string): string {
  return text.replace(DECLARED_ENCODING, (all, start: string, name: string) =>
    /^utf-8$/i.test(name) ? all : `${start}UTF-8`,
  );
}

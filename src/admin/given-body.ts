import { z } from 'zod';
import type { OutgoingBody } from '../core/body/body-format.js';
import { BYTES_TYPE, JSON_TYPE, ownPayload, TEXT_TYPE } from '../core/body/codec.js';
import { compress } from '../core/body/compression.js';
import { type EncodedBody, type Payload, payloadSize } from '../core/message.js';
import type { SendDefinition } from '../session/compose.js';

/** Node's decoder skips what it does not know, so only text that it would write itself is taken. */
export const base64Option: z.ZodType<Buffer> = z.unknown().transform((given, context) => {
  const bytes = Buffer.from(String(given), 'base64');
  if (bytes.toString('base64') !== given) context.addIssue('must be padded base64, on one line');
  return bytes;
});

/** Takes a body that an operator has written out. It is checked as a bean would read it, and its bytes are kept. */
export function acceptBody({ body: format }: SendDefinition, given: EncodedBody): OutgoingBody {
  const value = format.decode(given);
  const plain = { payload: ownPayload(given.payload), contentType: given.contentType, compression: given.compression };
  const { compressAbove = Number.POSITIVE_INFINITY } = format.settings;
  const isLarge = !plain.compression && payloadSize(plain.payload) > compressAbove;
  const { payload, contentType, compression } = isLarge ? compress(plain) : plain;
  return { payload, contentType, compression, value, size: payloadSize(payload) };
}

/** For a body that comes with no content type. Text that starts like JSON must be JSON, so that a slip is refused. */
export function labelFor({ body: format }: SendDefinition, payload: Payload): string {
  const { codec } = format.settings;
  if (codec) return codec.contentType;
  if (typeof payload !== 'string') return BYTES_TYPE;
  return /^\s*[{[]/.test(payload) || /^\s*(true|false|null|-?\d[\d.e+-]*|".*")\s*$/s.test(payload)
    ? JSON_TYPE
    : TEXT_TYPE;
}

import { hash } from 'node:crypto';
import type { z } from 'zod';
import type { Payload } from './message.js';
import { valueThat } from './options.js';

/* PostgreSQL takes several statements in one round trip only without parameters, so values are written as literals. */

/** Text that means the same between quotes under every setting, and has no placeholder. Most JSON is such text. */
const PLAIN = /^[\w.,:"{}[\]/ +-]*$/;

/** In base64, which no setting, encoding or client's placeholder syntax can read as anything but data. */
export function bytesLiteral(payload: Payload): string {
  const bytes =
    typeof payload === 'string'
      ? Buffer.from(payload)
      : Buffer.from(payload.buffer, payload.byteOffset, payload.length);
  return `decode('${bytes.toString('base64')}','base64')`;
}

/** For a place whose type is known to be `bytea`. Plain text spares the server a call. */
export function bodyLiteral(payload: Payload): string {
  return typeof payload === 'string' && PLAIN.test(payload) ? `'${payload}'` : bytesLiteral(payload);
}

export function textLiteral(text: string | undefined): string {
  if (text === undefined) return 'NULL';
  return PLAIN.test(text) ? `'${text}'` : `convert_from(${bytesLiteral(text)},'UTF8')`;
}

/** The key of an advisory lock. */
export function lockKey(name: string): string {
  return `'${BigInt.asIntN(64, BigInt(`0x${hash('sha256', `beanpost ${name}`).slice(0, 16)}`))}'::bigint`;
}

export const schemaName: z.ZodType<string> = valueThat(
  (value) => typeof value === 'string' && /^[a-z_][a-z\d_]{0,62}$/.test(value),
  'up to 63 small letters, digits and underscores, with no digit first',
);

/** The server refused a statement, and the connection is sound. After any other error, the statement's fate is unknown. */
export function isRefusal(error: unknown): error is Error & { readonly code: string } {
  const { code, severity } = Object(error) as Record<string, unknown>;
  // The severity is translated, so the classes that end a session are told by their codes.
  return typeof severity === 'string' && typeof code === 'string' && !/^(08|57P|25P0[34]|58|XX)/.test(code);
}

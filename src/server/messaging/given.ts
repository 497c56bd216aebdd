import { isUtf8 } from 'node:buffer';
import { kindOf } from '../../core/body/codec.js';
import type { JsonObject } from '../../core/body/json.js';
import type { EncodedBody } from '../../core/message.js';
import { HEADER_TEXT, isHeaderText } from '../../core/options.js';
import type { Call } from '../answers.js';
import { isFormType } from '../form-type.js';
import { badRequest, bytesIn, queryOf } from '../requests.js';

/* A messaging call has the message's body as its own, and its options in the query. */

const NOT_TEXT = new Set(['priority', 'persistent', 'unitOfWork.sequence', 'unitOfWork.last']);
const SCALAR = /^(true|false|-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?)$/;

/** With no content type, it is left to the destination to label. */
export async function bodyIn(c: Call, reserve: (size: number) => void): Promise<EncodedBody> {
  const given = c.req.header('content-type');
  const contentType = isFormType(given) ? undefined : given || undefined;
  if (contentType !== undefined && !isHeaderText(contentType))
    throw badRequest(`its Content-Type must be ${HEADER_TEXT}`);
  if (!/^(identity)?$/i.test(c.req.header('content-encoding') ?? ''))
    throw badRequest('its body must not be compressed; remove "Content-Encoding"');
  const bytes = await bytesIn(c, reserve);
  const mayBeText =
    contentType === undefined
      ? !bytes.includes(0)
      : kindOf(contentType) !== 'bytes' && !/charset\s*=(?!\s*"?utf-8)/i.test(contentType);
  return { payload: mayBeText && isUtf8(bytes) ? bytes.toString() : bytes, contentType };
}

/** `properties.region=north` is text, and `properties.rush:=true` a number or a boolean. */
export function optionsInQuery(c: Call): JsonObject {
  const options = new Map<string, unknown>();
  const groups = new Map<string, [string, unknown][]>();
  for (const [key, text] of Object.entries(queryOf(c))) {
    if (typeof text !== 'string') throw badRequest(`"${key}" is given twice`);
    const [, group, field = '', isTyped] = /^(properties|unitOfWork)\.(.*?)(:?)$/s.exec(key) ?? [];
    const value = isTyped || NOT_TEXT.has(key) ? scalarOf(key, text) : text;
    if (group) groups.set(group, [...(groups.get(group) ?? []), [field, value]]);
    else if (key === 'properties' || key === 'unitOfWork')
      throw badRequest(`write each field as "${key}.<name>=<value>"`);
    else options.set(key, value);
  }
  for (const [group, fields] of groups) options.set(group, Object.fromEntries(fields));
  return Object.fromEntries(options);
}

function scalarOf(key: string, text: string): number | boolean {
  const value: number | boolean | undefined = SCALAR.test(text) ? JSON.parse(text) : undefined;
  const isRounded = /^-?\d+$/.test(text) && String(value) !== text;
  if (value !== undefined && !isRounded) return value;
  throw badRequest(`"${key}" must be true, false or a number that stays exact`);
}

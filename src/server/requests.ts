import type { Flow } from '../admin/admin-options.js';
import { base64Option } from '../admin/given-body.js';
import { isPlainObject, type JsonObject } from '../core/body/json.js';
import { BeanpostError } from '../core/errors.js';
import { invalidOption, optionsOf, parseOptions, valueThat } from '../core/options.js';
import type { Call } from './answers.js';

export const LARGEST_REQUEST: number = 64 * 1024 * 1024;
const LARGEST_DROPPED = 16 * LARGEST_REQUEST;

const bodyOptions = optionsOf({
  text: valueThat<string>((given) => typeof given === 'string', 'text').optional(),
  base64: base64Option.optional(),
});

export function badRequest(fault: string): BeanpostError {
  return invalidOption('The request', fault);
}

export function queryOf(c: Call): Record<string, string | string[]> {
  const { provider: _, ...query } = c.req.queries();
  return Object.fromEntries(
    Object.entries(query).map(([name, values]) => [name, values.length === 1 ? (values[0] as string) : values]),
  );
}

/** What is not a number stays as it is, for the check of its option to refuse. */
export function numbersIn(query: Record<string, unknown>): JsonObject {
  return Object.fromEntries(
    Object.entries(query).map(([name, text]) => [name, /^\d+$/.test(String(text)) ? Number(text) : text]),
  );
}

/** `reserve` is told of bytes before they are kept, and may throw. */
export async function bytesIn({ req }: Call, reserve?: (size: number) => void): Promise<Buffer> {
  const length = Number(req.header('content-length'));
  // A web stream costs more than all the rest of a small call. The HTTP parser holds a body to its stated length.
  if (length <= LARGEST_REQUEST) {
    if (length > 0) reserve?.(length);
    return Buffer.from(await req.arrayBuffer());
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  // What is too large is read on and dropped, since a caller that is cut off while it writes never sees the answer.
  for await (const chunk of req.raw.body ?? []) {
    size += chunk.length;
    if (size > LARGEST_DROPPED) break;
    if (size > LARGEST_REQUEST) continue;
    reserve?.(chunk.length);
    chunks.push(chunk);
  }
  if (size <= LARGEST_REQUEST) return Buffer.concat(chunks);
  throw new BeanpostError('MESSAGE_TOO_LARGE', 'A request may have 64 MiB. Use an import for more.');
}

/** An option in the query would be ignored, and a purge would then take every message. So would one with no body at all. */
export async function optionsIn(c: Call): Promise<JsonObject> {
  const [misplaced] = Object.keys(queryOf(c));
  if (misplaced !== undefined) throw badRequest(`"${misplaced}" belongs in its JSON body, not in the query`);
  const bytes = await bytesIn(c);
  try {
    const options: unknown = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
    if (isPlainObject(options)) return options;
  } catch {
    // Answered below.
  }
  throw badRequest('its body must be a JSON object in UTF-8, such as {}');
}

/** Turns `text` or `base64` into the `bytes` that `app.admin` takes. */
export function withBytes({ text, base64, ...rest }: JsonObject): { readonly bytes?: string | Uint8Array } {
  if ('body' in rest || 'bytes' in rest || (text !== undefined && base64 !== undefined))
    throw badRequest('a message\'s body goes in one of "text" and "base64"');
  const body = parseOptions('The request', bodyOptions, { text, base64 });
  return { ...rest, bytes: body.text ?? body.base64 };
}

export function flowIn({ flow, ...rest }: JsonObject): Flow | undefined {
  const [other] = Object.keys(rest);
  if (other !== undefined) throw badRequest(`it has no option "${other}", only "flow"`);
  return flow as Flow | undefined;
}

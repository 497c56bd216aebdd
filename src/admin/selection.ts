import type { z } from 'zod';
import { bytesOf } from '../core/body/body-format.js';
import type { Envelope } from '../core/message.js';
import { headerText, isHeaderText, valueThat } from '../core/options.js';
import { selectorOption } from '../selector/selector.js';
import { causeOf } from './failures.js';

/** A message must fit all that are given. With none, every message does. */
export interface Selection {
  /** One id, or any of a list. */
  readonly id?: string | readonly string[] | undefined;
  readonly selector?: string | undefined;
  /** Text to find, in any letter case, in the body, the headers, the properties' values or the failure's message. */
  readonly search?: string | undefined;
  /** From `failures()`. */
  readonly cause?: string | undefined;
}

export type Matcher = (envelope: Envelope) => boolean;

const SEARCH_LENGTH = 1_000;

export const selectionShape = {
  id: valueThat<string | string[]>(
    (given) => [given].flat().every((id) => isHeaderText(id)),
    'an id, or a list of ids',
  ).optional(),
  selector: selectorOption,
  search: valueThat<string>(
    (given) => isHeaderText(given, SEARCH_LENGTH),
    `text of 1 to ${SEARCH_LENGTH} bytes`,
  ).optional(),
  cause: headerText.optional(),
};

/** `undefined` if it selects everything. */
export function matcherOf({
  id,
  selector,
  search,
  cause,
}: z.output<z.ZodObject<typeof selectionShape>>): Matcher | undefined {
  const tests: Matcher[] = [];
  if (id !== undefined) {
    const ids = new Set([id].flat());
    tests.push((envelope) => ids.has(envelope.id));
  }
  if (cause !== undefined) tests.push(({ failure }) => failure !== undefined && causeOf(failure) === cause);
  if (selector) tests.push((envelope) => selector.matches(envelope));
  if (search !== undefined) tests.push(searcherFor(search));
  return tests.length > 0 ? (envelope) => tests.every((test) => test(envelope)) : undefined;
}

function searcherFor(text: string): Matcher {
  const pattern = new RegExp(text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'), 'i');
  return (envelope) => {
    const { id, type, correlationId, unitOfOrder, failure, properties = {}, payload, compression } = envelope;
    const headers = [id, type, correlationId, unitOfOrder, failure?.error.message, ...Object.values(properties)];
    if (headers.some((value) => value !== undefined && pattern.test(String(value)))) return true;
    return pattern.test(typeof payload === 'string' && !compression ? payload : bytesOf(envelope).toString());
  };
}

import type { Place } from '../../../session/link.js';
import type { ShownMessage } from '../../shown-message.js';
import { type Api, addressOf } from '../data/api.js';
import type { Scope } from './changes.js';

export interface MessagePage {
  readonly messages: readonly ShownMessage[];
  readonly cursor?: string | undefined;
}

export interface PageRequest extends Omit<Scope['selection'], 'at'> {
  readonly cursor: string | undefined;
  readonly limit: number;
  readonly maxBytes: number;
}

/** The API's pages can be empty before the end. This goes on to the first that is not, and fills it for `patience` ms. */
export async function findPage(
  api: Api,
  place: Place,
  request: PageRequest,
  patience: number,
  signal?: AbortSignal,
): Promise<MessagePage> {
  const deadline = performance.now() + patience;
  const messages: ShownMessage[] = [];
  let { cursor } = request;
  do {
    const query = { ...request, cursor, limit: request.limit - messages.length };
    const page = await api.get<MessagePage>(addressOf(place, 'messages'), query, signal);
    messages.push(...page.messages);
    cursor = page.cursor;
  } while (
    cursor !== undefined &&
    (messages.length === 0 || (messages.length < request.limit && performance.now() < deadline))
  );
  return { messages, cursor };
}

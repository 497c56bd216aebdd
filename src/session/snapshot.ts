import type { Message } from '../core/message.js';
import { toMessage } from '../core/to-message.js';
import type { Selector } from '../selector/selector.js';
import type { Target } from './targets.js';

const PAGE = 1024;

/** A queue's current messages, oldest first. Those that a consumer could not receive, being invalid, are left out. */
export async function* snapshotOf(
  { definition, link }: Target,
  selector: Selector | undefined,
): AsyncGenerator<Message, void> {
  const { admin } = link.provider;
  await link.open();
  if (!(await admin.stats(definition.name))) return;
  const view = { snapshot: 'current', matches: selector?.matches.bind(selector) } as const;
  let cursor: string | undefined;
  do {
    const page = await admin.browse(definition.name, { cursor, limit: PAGE }, view);
    for (const { envelope, deliveryCount } of page.items) {
      let body: unknown;
      try {
        body = definition.body.decode(envelope);
      } catch {
        continue;
      }
      yield toMessage(envelope, body, deliveryCount);
    }
    cursor = page.cursor;
  } while (cursor !== undefined);
}

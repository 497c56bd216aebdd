import { setImmediate } from 'node:timers/promises';
import type { Delivery } from '../provider/provider.js';
import type { Matcher } from './selection.js';
import type { Found } from './target.js';

/** Enough that an intrusive look, which starts over for each page, needs few. */
const INTRUSIVE_PAGE = 2_500;
const PAGE = 1_024;

/** The messages that are there now, oldest first. Other work gets a turn between pages. */
export async function* pagesOf(
  { link, name, stats }: Found,
  matches?: Matcher,
): AsyncGenerator<readonly Delivery[], void> {
  if (!stats) return;
  const { admin } = link.provider;
  const limit = admin.reach === undefined ? PAGE : INTRUSIVE_PAGE;
  let cursor: string | undefined;
  do {
    const page = await admin.browse(name, { cursor, limit }, { snapshot: 'all', matches });
    if (page.items.length > 0) yield page.items;
    cursor = page.cursor;
    await setImmediate();
  } while (cursor !== undefined);
}

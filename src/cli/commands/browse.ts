import type { Command } from 'commander';
import type { FailureReport } from '../../admin/failures.js';
import type { Selection } from '../../admin/selection.js';
import { inertText } from '../../core/inert-text.js';
import type { ShownMessage } from '../../server/shown-message.js';
import { type ApiClient, destinationPath, type Query } from '../api-client.js';
import { age, print, printJson, type Shown, shorten, size, table } from '../output.js';
import { withProgress } from '../terminal.js';
import { define, reaching, wholeNumber } from './define.js';
import { selecting, selectionIn } from './selecting.js';

export function addBrowseCommands(program: Command): void {
  const browsing = define(
    program,
    'browse <destination>',
    'list messages, oldest first',
    'browse orders.errors',
    `browse orders --selector "region = 'north'" --json`,
  );
  selecting(browsing)
    .option('-n, --limit <number>', 'the most to list', wholeNumber, 20)
    .option('--cursor <cursor>', 'go on from an earlier listing');
  reaching(browsing, browse);
  reaching(
    define(program, 'failures <destination>', 'group parked messages by their cause', 'failures orders.errors'),
    failures,
  );
}

/** A search's pages can be empty, so it goes on until it has `limit` or the destination ends. */
async function browse(
  api: ApiClient,
  [name = '']: string[],
  options: Selection & Shown & { limit: number; cursor?: string },
): Promise<void> {
  const found: ShownMessage[] = [];
  let { cursor } = options;
  await withProgress(async (show) => {
    do {
      const query: Query = {
        ...selectionIn(options),
        cursor,
        limit: Math.min(options.limit - found.length, 1000),
        maxBytes: options.json ? 1024 * 1024 : 256,
      };
      const page = await api.get<{ messages: ShownMessage[]; cursor?: string }>(
        destinationPath(name, 'messages'),
        query,
      );
      found.push(...page.messages);
      cursor = page.cursor;
      show(`Found ${found.length}`);
    } while (cursor !== undefined && found.length < options.limit);
  });
  if (options.json) return printJson({ messages: found, cursor });
  const rows = found.map(({ id, timestamp, attempts, failure, text, size: bytes }) => [
    id,
    age(Date.now() - timestamp),
    failure?.attempts ?? (attempts || ''),
    shorten(failure?.error.message, 50),
    shorten(text, 80) ?? `(${size(bytes)} of bytes)`,
  ]);
  print(rows.length > 0 ? table(['ID', 'AGE>', 'ATTEMPTS>', 'FAILURE', 'BODY'], rows) : 'No messages.');
  if (cursor !== undefined) print(`\nFor more, add --cursor ${inertText(cursor)}`);
}

async function failures(api: ApiClient, [name = '']: string[], { json }: Shown): Promise<void> {
  const report = await api.get<FailureReport>(destinationPath(name, 'failures'));
  if (json) return printJson(report);
  const rows = report.groups.map(({ cause, count, origin, reason, last, error }) => [
    cause,
    count,
    origin,
    reason,
    age(Date.now() - last),
    shorten(error.message, 80),
  ]);
  print(rows.length > 0 ? table(['CAUSE', 'COUNT>', 'FROM', 'REASON', 'LAST>', 'ERROR'], rows) : 'No failures.');
}

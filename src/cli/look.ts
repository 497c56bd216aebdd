import { setTimeout } from 'node:timers/promises';
import type { FailureReport } from '../admin/failures.js';
import type { DestinationStats, DestinationStatus } from '../admin/overview.js';
import type { Selection } from '../admin/selection.js';
import type { OverviewAnswer } from '../server/served.js';
import type { ShownMessage } from '../server/shown-message.js';
import { type ApiClient, destinationPath, type Query } from './api-client.js';
import { age, type Cell, print, printable, printJson, shorten, size, table, withProgress } from './output.js';

export interface Shown {
  readonly json?: boolean | undefined;
}

const WATCH_EVERY = 1_000;
const MOST_HANDLERS = 10;

export async function stats(
  api: ApiClient,
  name: string | undefined,
  { json, watch }: Shown & { watch?: boolean },
): Promise<void> {
  do {
    const answer = await api.get<OverviewAnswer | DestinationStats>(
      name === undefined ? 'overview' : destinationPath(name),
    );
    const text = 'health' in answer ? describe(answer) : destinationTable([{ ...answer, name: name as string }]);
    if (json && !watch) printJson(answer);
    else if (json) print(JSON.stringify(answer));
    else print(watch ? `${process.stdout.isTTY ? '\x1b[H\x1b[2J' : ''}${new Date().toISOString()}\n\n${text}\n` : text);
    if (watch) await setTimeout(WATCH_EVERY, undefined, { signal: api.signal }).catch(() => {});
  } while (watch && !api.signal.aborted && process.stdout.writable);
}

function describe({ health, providers, destinations, beans, bridges }: OverviewAnswer): string {
  const stores = providers.map(({ name, connection, storage }) =>
    [`${name}: ${connection}`, storage && `store ${size(storage.size)}`, storage?.free && `${size(storage.free)} free`]
      .filter(Boolean)
      .join(', '),
  );
  const handlers = beans
    .flatMap((bean) => bean.handlers)
    .sort((a, b) => b.age - a.age)
    .slice(0, MOST_HANDLERS);
  const none = providers.some(({ reach }) => reach)
    ? 'RabbitMQ cannot list its queues. Name one, or pass --app.'
    : 'There are no destinations yet.';
  const sections: [string[], Cell[][]][] = [
    [
      ['BEAN', 'CONSUMES', 'STATE', 'RUNNING>', 'HANDLED>', 'RETRIED>', 'PARKED>'],
      beans.map((each) => [
        each.name,
        each.source.name,
        each.state,
        `${each.handlers.length}/${each.concurrency}`,
        each.handled,
        each.retried,
        each.parked,
      ]),
    ],
    [
      ['RUNNING HANDLER', 'MESSAGE', 'AGE>', ''],
      handlers.map((each) => [each.bean, each.messageId, age(each.age), each.stuck ? 'stuck' : '']),
    ],
    [['BRIDGE', 'FORWARDED>', 'PROBLEM'], bridges.map((each) => [each.name, each.forwarded, each.problem])],
  ];
  return [
    [...stores, ...health.problems].map(printable).join('\n'),
    destinations.length > 0 ? destinationTable(destinations, providers.length > 1) : none,
    ...sections.flatMap(([titles, rows]) => (rows.length > 0 ? table(titles, rows) : [])),
  ].join('\n\n');
}

function destinationTable(
  all: readonly (DestinationStats & Partial<DestinationStatus>)[],
  showsProvider: boolean = false,
): string {
  return table(
    [
      'DESTINATION',
      'ON',
      'KIND',
      'CURRENT>',
      'PENDING>',
      'TOTAL>',
      'SIZE>',
      'IN/S>',
      'OUT/S>',
      'OLDEST>',
      'CONSUMERS>',
      'PAUSED',
    ],
    all.map((each) => [
      each.name,
      showsProvider ? each.provider : '',
      each.kind,
      each.current,
      each.pending,
      each.total,
      size(each.bytes),
      each.rates?.in,
      each.rates?.out,
      age(each.oldestAge),
      each.consumers,
      each.paused.join(', '),
    ]),
  );
}

/** A search's pages can be empty, so it goes on until it has `limit` or the destination ends. */
export async function browse(
  api: ApiClient,
  name: string,
  selection: Selection,
  options: Shown & { limit: number; cursor?: string },
): Promise<void> {
  const found: ShownMessage[] = [];
  let { cursor } = options;
  await withProgress(async (show) => {
    do {
      const query: Query = {
        ...selection,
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
  if (cursor !== undefined) print(`\nFor more, add --cursor ${cursor}`);
}

export async function failures(api: ApiClient, name: string, { json }: Shown): Promise<void> {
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

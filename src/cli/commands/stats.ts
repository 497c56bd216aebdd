import { setTimeout } from 'node:timers/promises';
import type { Command } from 'commander';
import type { DestinationStats, DestinationStatus } from '../../admin/overview.js';
import { inertJson, inertText } from '../../core/inert-text.js';
import type { OverviewAnswer } from '../../server/served.js';
import { type ApiClient, destinationPath } from '../api-client.js';
import { age, type Cell, outputLost, print, type Shown, size, table } from '../output.js';
import { define, reaching } from './define.js';

const WATCH_EVERY = 1_000;
const MOST_HANDLERS = 10;

export function addStatsCommand(program: Command): void {
  const command = define(
    program,
    'stats [destination]',
    'show depths, rates, beans and running handlers',
    'stats',
    'stats orders --json',
    'stats --watch',
  ).option('-w, --watch', 'again each second, until Ctrl-C');
  reaching(command, async (api, [name], { json, watch }: Shown & { watch?: boolean }) => {
    if (watch) return keepWatching(api, name, { json });
    const { answer, text } = await look(api, name);
    print(json ? inertJson(answer, 2) : text);
  });
}

async function keepWatching(api: ApiClient, name: string | undefined, { json }: Shown): Promise<void> {
  const clear = process.stdout.isTTY ? '\x1b[H\x1b[2J' : '';
  try {
    while (!outputLost.aborted) {
      const { answer, text } = await look(api, name);
      print(json ? inertJson(answer) : `${clear}${new Date().toISOString()}\n\n${text}\n`);
      await setTimeout(WATCH_EVERY, undefined, { signal: api.signal });
    }
  } catch (error) {
    if (!api.signal.aborted) throw error;
  }
}

async function look(api: ApiClient, name: string | undefined): Promise<{ answer: object; text: string }> {
  if (name === undefined) {
    const answer = await api.get<OverviewAnswer>('overview');
    return { answer, text: describe(answer) };
  }
  const answer = await api.get<DestinationStats>(destinationPath(name));
  return { answer, text: destinationTable([{ ...answer, name }]) };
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
    [...stores, ...health.problems].map(inertText).join('\n'),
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

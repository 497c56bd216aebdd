import { type Command, Option } from 'commander';
import type { Selection } from '../../admin/selection.js';
import { BeanpostError } from '../../core/errors.js';
import { type ApiClient, destinationPath } from '../api-client.js';
import { readBody } from '../input.js';
import { messages, report, type Shown } from '../output.js';
import { confirm, withProgress } from '../terminal.js';
import { define, reaching } from './define.js';
import { chosenIn, isPartial, selecting, selectionIn } from './selecting.js';

type Chosen = Selection & Shown & { readonly all?: boolean };

const VERBS = { replay: 'Replayed', move: 'Moved', purge: 'Deleted' };

export function addRepairCommands(program: Command): void {
  const replay = define(
    program,
    'replay <destination>',
    'send parked messages back to where they failed',
    'replay orders.errors --all',
    `replay orders.errors --id order-7 --body '{"total":12}'`,
  );
  selecting(replay)
    .option('--all', 'every message')
    .option('--body <text>', 'a new body, for one --id')
    .addOption(
      new Option('--body-file <path>', 'the same, from a file or from - for standard input').conflicts('body'),
    );
  reaching(replay, async (api, [name = ''], options: Chosen & { body?: string; bodyFile?: string }) => {
    const edit = options.bodyFile === undefined ? { text: options.body } : await readBody(options.bodyFile, api.signal);
    await takeOut(api, name, 'replay', { ...chosenIn(options), ...edit }, options);
  });

  const move = define(
    program,
    'move <from> <to>',
    'move waiting messages to another destination',
    'move orders orders.errors --search ACME',
  );
  reaching(selecting(move).option('--all', 'every message'), (api, [name = '', to], options: Chosen) =>
    takeOut(api, name, 'move', { ...chosenIn(options), to }, options),
  );

  const remove = define(
    program,
    'delete <destination> <ids...>',
    'delete messages by their ids',
    'delete orders.errors order-7 order-9',
  );
  reaching(remove, (api, [name = '', ...id], options: Shown) => takeOut(api, name, 'purge', { id }, options));

  const purge = define(
    program,
    'purge <destination>',
    'delete all waiting messages, or all that match',
    'purge orders.expired',
    'purge orders.errors --cause 3fa1c07be2d9 --yes',
  );
  selecting(purge).option('-y, --yes', 'do not ask first');
  reaching(purge, async (api, [name = ''], options: Selection & Shown & { yes?: boolean }) => {
    const selection = selectionIn(options);
    if (!options.yes)
      await confirm(`Delete every ${isPartial(selection) ? 'matching' : 'waiting'} message in "${name}"`);
    await takeOut(api, name, 'purge', selection, options);
  });
}

async function takeOut(
  api: ApiClient,
  name: string,
  operation: keyof typeof VERBS,
  request: Selection & { readonly to?: string; readonly text?: string },
  shown: Shown,
): Promise<void> {
  let count = 0;
  const done = (): string => `${VERBS[operation]} ${messages(count)}`;
  await withProgress((show) =>
    api.count(destinationPath(name, operation), JSON.stringify(request), (sofar) => {
      count = sofar;
      show(done());
    }),
  ).catch((cause: unknown) => {
    if (!(cause instanceof BeanpostError) || (count === 0 && cause.code !== 'STOPPED')) throw cause;
    throw new BeanpostError(cause.code, `${cause.message} ${done()} or more; the rest are still in "${name}".`);
  });
  report(shown, { count }, done());
  if (count < new Set([request.id ?? []].flat()).size)
    throw new BeanpostError('UNKNOWN_DESTINATION', `Not every id is that of a message which is waiting in "${name}".`);
}

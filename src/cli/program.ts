import { createRequire } from 'node:module';
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import type { Selection } from '../admin/selection.js';
import { BeanpostError } from '../core/errors.js';
import { invalidOption } from '../core/options.js';
import type { PropertyValue } from '../core/properties.js';
import { type ApiClient, destinationPath } from './api-client.js';
import type { Reach } from './connect.js';
import { backUpTo, exportTo, openInput, readBody } from './files.js';
import { browse, failures, type Shown, stats } from './look.js';
import { confirm, messages, print, printable, printJson, size, withProgress } from './output.js';

const FLOWS = ['consumption', 'production', 'insertion'];

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)('../../package.json') as { version: string };
  const program = new Command('beanpost')
    .description('Runs a beanpost app, and looks into and repairs its queues.')
    .version(version)
    .exitOverride()
    .showHelpAfterError('(add --help for usage)')
    .addHelpText(
      'after',
      `
A command goes to the app that runs in this directory with "http". If none does, it opens the store itself.
Exit codes: 0 done, 1 failed, 2 bad usage or input.
${examples('run app.ts', 'stats --watch', 'failures orders.errors', 'replay orders.errors --all')}`,
    );
  addAppCommands(program);
  addLookingCommands(program);
  addRepairCommands(program);
  addControlCommands(program);
  addFileCommands(program);
  return program;
}

function addAppCommands(program: Command): void {
  define(
    program,
    'run <module>',
    "start a module's app, with its console, until a signal stops it",
    'run app.ts',
    'run app.ts --port 7070',
  )
    .option('--port <number>', "for the console (default: the app's own, else any that is free)", wholeNumber)
    .action(async (module: string, { port }: { port?: number }) => {
      const [{ App }, { loadApp }] = await Promise.all([import('../app/app.js'), import('./app-module.js')]);
      const app = await loadApp(module);
      const { http } = App.configure(app);
      App.configure(app, { stopOnSignals: true, http: { ...http, port: port ?? http?.port ?? 0 } });
      await app.start();
      if (app.http.url) process.stderr.write(`The console is at ${app.http.url}\n`);
    });
  define(
    program,
    'asyncapi <module>',
    "print an AsyncAPI 3 document of a module's app",
    'asyncapi app.ts --title Shop > asyncapi.json',
  )
    .option('--title <text>')
    .option('--api-version <text>')
    .action(async (module: string, { title, apiVersion }: { title?: string; apiVersion?: string }) => {
      const { loadApp } = await import('./app-module.js');
      printJson((await loadApp(module)).asyncapi({ title, version: apiVersion }));
    });
}

function addLookingCommands(program: Command): void {
  reaching(
    define(
      program,
      'stats [destination]',
      'show depths, rates, beans and running handlers',
      'stats',
      'stats orders --json',
      'stats --watch',
    ).option('-w, --watch', 'again each second'),
    (api, [name], options: Shown) => stats(api, name, options),
  );
  reaching(
    selecting(
      define(
        program,
        'browse <destination>',
        'list messages, oldest first',
        'browse orders.errors',
        `browse orders --selector "region = 'north'" --json`,
      ),
    )
      .option('-n, --limit <number>', 'the most to list', wholeNumber, 20)
      .option('--cursor <cursor>', 'go on from an earlier listing'),
    (api, [name = ''], options: Selection & { limit: number }) => browse(api, name, selectionIn(options), options),
  );
  reaching(
    define(program, 'failures <destination>', 'group parked messages by their cause', 'failures orders.errors'),
    (api, [name = ''], options: Shown) => failures(api, name, options),
  );
}

function addRepairCommands(program: Command): void {
  reaching(
    selecting(
      define(
        program,
        'replay <destination>',
        'send parked messages back to where they failed',
        'replay orders.errors --all',
        `replay orders.errors --id order-7 --body '{"total":12}'`,
      ),
    )
      .option('--all', 'every message')
      .option('--body <text>', 'a new body, for one --id')
      .addOption(
        new Option('--body-file <path>', 'the same, from a file or from - for standard input').conflicts('body'),
      ),
    async (api, [name = ''], options: Chosen & { body?: string; bodyFile?: string }) => {
      const edit = options.bodyFile === undefined ? { text: options.body } : await readBody(options.bodyFile);
      await takeOut(api, name, 'replay', 'Replayed', { ...chosenIn(options), ...edit }, options);
    },
  );
  reaching(
    selecting(
      define(
        program,
        'move <from> <to>',
        'move waiting messages to another destination',
        'move orders orders.errors --search ACME',
      ),
    ).option('--all', 'every message'),
    (api, [name = '', to], options: Chosen) =>
      takeOut(api, name, 'move', 'Moved', { ...chosenIn(options), to }, options),
  );
  reaching(
    define(
      program,
      'delete <destination> <ids...>',
      'delete messages by their ids',
      'delete orders.errors order-7 order-9',
    ),
    (api, [name = '', ...id], options: Shown) =>
      takeOut(api, name, 'purge', 'Deleted', { id: id as string[] }, options),
  );
  reaching(
    selecting(
      define(
        program,
        'purge <destination>',
        'delete all waiting messages, or all that match',
        'purge orders.expired',
        'purge orders.errors --cause 3fa1c07be2d9 --yes',
      ),
    ).option('-y, --yes', 'do not ask first'),
    async (api, [name = ''], options: Selection & Shown & { yes?: boolean }) => {
      const selection = selectionIn(options);
      const which = Object.values(selection).some(Boolean) ? 'matching' : 'waiting';
      if (!options.yes) await confirm(`Delete every ${which} message in "${name}"`);
      await takeOut(api, name, 'purge', 'Deleted', selection, options);
    },
  );
  reaching(
    define(
      program,
      'send <destination> [body]',
      'send one message',
      `send orders '{"total":12}' --property region=north --property rush:=true`,
      'send images --file photo.jpg',
    )
      .option('--file <path>', 'the body, from a file or from - for standard input')
      .option('--content-type <type>', "(default: the codec's, else JSON if it looks like it, else text)")
      .option('--property <name=text>', 'or name:=value for a number or a boolean; may be repeated', addProperty)
      .option('--id <id>')
      .option('--type <text>')
      .option('--correlation-id <id>')
      .option('--unit-of-order <name>')
      .option('--priority <0-9>', '', wholeNumber)
      .option('--delay <duration>')
      .option('--time-to-live <duration>'),
    async (api, [name = '', text], options: Shown & Record<string, unknown>) => {
      const {
        file,
        contentType,
        property: properties,
        id,
        type,
        correlationId,
        unitOfOrder,
        priority,
        delay,
        timeToLive,
      } = options;
      if ((text === undefined) === (file === undefined))
        throw invalidOption('send', 'give the body either as an argument or by --file');
      const body = text === undefined ? await readBody(file as string) : { text };
      const message = {
        ...body,
        contentType,
        properties,
        id,
        type,
        correlationId,
        unitOfOrder,
        priority,
        delay,
        timeToLive,
      };
      const sent = await api.change<{ id: string }>('POST', destinationPath(name, 'messages'), message);
      report(options, sent, `Sent ${sent.id}`);
    },
  );
}

function addControlCommands(program: Command): void {
  reaching(
    define(
      program,
      'pause <destination>',
      'stop its deliveries, or its sends',
      'pause orders',
      'pause orders production',
    ).addArgument(new Argument('[flow]').choices(FLOWS).default('consumption')),
    async (api, [name = '', flow = 'consumption'], options: Shown) =>
      report(
        options,
        await api.change('POST', destinationPath(name, 'pause'), { flow }),
        `Paused the ${flow} of ${name}`,
      ),
  );
  reaching(
    define(program, 'resume <destination>', 'end one of its pauses, or all', 'resume orders').addArgument(
      new Argument('[flow]').choices(FLOWS),
    ),
    async (api, [name = '', flow], options: Shown) =>
      report(options, await api.change('POST', destinationPath(name, 'resume'), { flow }), `Resumed ${name}`),
  );
  reaching(
    define(program, 'concurrency <bean> <number>', "change a running bean's concurrency", 'concurrency PlaceOrder 32'),
    async (api, [bean = '', number], options: Shown) => {
      const answer = await api.change('POST', `beans/${encodeURIComponent(bean)}/concurrency`, {
        concurrency: Number(number),
      });
      report(options, answer, `${bean} now has a concurrency of ${number}`);
    },
  );
}

function addFileCommands(program: Command): void {
  reaching(
    selecting(
      define(
        program,
        'export <destination> [file]',
        'copy messages out as JSON Lines',
        'export orders.errors errors.jsonl',
        'export orders | jq .body',
      ),
    ),
    async (api, [name = '', file = '-'], options: Selection & Shown) => {
      const count = await exportTo(api, name, file === '-' ? undefined : file, selectionIn(options));
      if (file !== '-') report(options, { count }, `Exported ${messages(count)} to ${file}`);
    },
  );
  reaching(
    define(
      program,
      'import <destination> <file>',
      'store the messages of JSON Lines, unless any line is bad',
      'import orders orders.jsonl',
      `import orders - <<< '{"body":{"total":12}}'`,
    ).option('--from-line <number>', 'skip the lines before it', wholeNumber),
    async (api, [name = '', file = ''], options: Shown & { fromLine?: number }) => {
      const lines = await openInput(file);
      const count = await withProgress((show) =>
        api.count(
          destinationPath(name, 'import'),
          lines,
          (done) => show(done === 0 ? 'Checking' : `Imported ${messages(done)}`),
          { fromLine: options.fromLine },
        ),
      );
      report(options, { count }, `Imported ${messages(count)}`);
    },
  );
  reaching(
    define(program, 'backup <directory>', 'copy a file store, even while it is in use', 'backup backups/monday'),
    async (api, [directory = ''], options: Shown) => {
      const bytes = await backUpTo(api, directory);
      report(
        options,
        { directory, bytes },
        `Copied ${size(bytes)} to ${directory}. It opens as the provider file:${directory}`,
      );
    },
  );
}

function define(program: Command, usage: string, description: string, ...uses: string[]): Command {
  return program
    .command(usage)
    .description(description)
    .addHelpText('after', examples(...uses));
}

function examples(...uses: string[]): string {
  return `\nExamples:\n${uses.map((use) => `  beanpost ${use}`).join('\n')}`;
}

/** Gives a command its action, and the options that say which app or store it works on. */
function reaching<Options>(
  command: Command,
  act: (api: ApiClient, args: (string | undefined)[], options: Options) => Promise<void>,
): void {
  command
    .option('--json', 'print JSON, for scripts')
    .optionsGroup('Where:')
    .addOption(new Option('--url <url>', "a running app's console").env('BEANPOST_ADMIN_URL'))
    .option('--token-file <path>', 'holds its token (default: BEANPOST_TOKEN, else the one that it generated)')
    .option('--provider <url>', 'a store or broker (default: BEANPOST_URL, else file:.beanpost)')
    .option('--app <module>', "take the provider and the schemas from a stopped app's module")
    .option('--on <provider>', "which of the app's providers, as stats names them")
    .action(async () => {
      const reach = command.opts<Reach>();
      // One that is named on the command line wins over an address in the environment.
      const url =
        command.getOptionValueSource('url') === 'env' && reach.provider !== undefined
          ? undefined
          : reach.url || undefined;
      const api = await (await import('./connect.js')).connect({ ...reach, url });
      process.once('SIGINT', () => api.interrupt());
      try {
        await act(api, command.args, reach as Options);
      } finally {
        await api.close();
      }
    });
}

type Chosen = Selection & Shown & { readonly all?: boolean };

function selecting(command: Command): Command {
  return command
    .option('--id <id>', 'only this message; may be repeated', (id: string, ids: string[] = []) => [...ids, id])
    .option('--selector <condition>', 'only those that match')
    .option('--search <text>', 'only those with this text in their body, headers or failure')
    .option('--cause <cause>', 'only this group of "failures"');
}

function selectionIn({ id, selector, search, cause }: Selection): Selection {
  // As from a shell variable that is not set.
  if (selector?.trim() === '') throw invalidOption('--selector', 'it is empty, and would select every message');
  return { id: id?.length === 1 ? id[0] : id, selector, search, cause };
}

function chosenIn(options: Chosen): Selection {
  const selection = selectionIn(options);
  if (Object.values(selection).some((value) => value !== undefined) !== Boolean(options.all)) return selection;
  throw invalidOption('Which messages', 'pass either --all, or some of --id, --selector, --search and --cause');
}

async function takeOut(
  api: ApiClient,
  name: string,
  operation: string,
  verb: string,
  request: Selection & { readonly to?: string; readonly text?: string },
  shown: Shown,
): Promise<void> {
  const count = await withProgress((show) =>
    api.count(destinationPath(name, operation), JSON.stringify(request), (done) => show(`${verb} ${messages(done)}`)),
  );
  report(shown, { count }, `${verb} ${messages(count)}`);
  if (count < new Set([request.id ?? []].flat()).size)
    throw new BeanpostError('UNKNOWN_DESTINATION', `Not every id is that of a message which is waiting in "${name}".`);
}

function report({ json }: Shown, answer: unknown, text: string): void {
  if (json) printJson(answer);
  else print(printable(text));
}

function wholeNumber(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

function addProperty(text: string, properties: Record<string, PropertyValue> = {}): Record<string, PropertyValue> {
  const [, name, isTyped, value = ''] = /^(.+?)(:?)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || (isTyped && !/^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(value)))
    throw new InvalidArgumentError('It must be name=text, name:=12 or name:=true.');
  return { ...properties, [name]: isTyped ? JSON.parse(value) : value };
}

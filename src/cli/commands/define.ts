import { type Command, InvalidArgumentError, Option } from 'commander';
import { BeanpostError } from '../../core/errors.js';
import { ApiClient } from '../api-client.js';
import { connect, type Reach } from '../connect.js';

export function define(program: Command, usage: string, description: string, ...uses: string[]): Command {
  return program
    .command(usage)
    .description(description)
    .addHelpText('after', examples(...uses));
}

export function examples(...uses: string[]): string {
  return `\nExamples:\n${uses.map((use) => `  beanpost ${use}`).join('\n')}`;
}

/** Gives a command its action, and the options that say which app or store it works on. */
export function reaching<Options>(
  command: Command,
  act: (api: ApiClient, args: string[], options: Options) => Promise<void>,
  wants: Reach['wants'] = 'broker',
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
      const reach = command.opts<Reach & { on?: string }>();
      // A store that is named on the command line wins over an address in the environment.
      const isOverruled = !reach.url || reach.provider !== undefined || reach.app !== undefined;
      const url = command.getOptionValueSource('url') === 'env' && isOverruled ? undefined : reach.url;
      const transport = await connect({ ...reach, url, wants });
      try {
        await act(new ApiClient(transport, reach.on, interruption()), command.args, reach as Options);
      } finally {
        await transport.close();
      }
    });
}

/** A second signal of a kind ends the process at once. */
function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM'])
    process.once(signal, () => controller.abort(new BeanpostError('STOPPED', 'Interrupted.')));
  return controller.signal;
}

export function wholeNumber(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

import { Argument, type Command } from 'commander';
import { BeanpostError } from '../../core/errors.js';
import { destinationPath } from '../api-client.js';
import { report, type Shown } from '../output.js';
import { define, reaching, wholeNumber } from './define.js';

const FLOWS = ['consumption', 'production', 'insertion'];

export function addControlCommands(program: Command): void {
  const pause = define(
    program,
    'pause <destination>',
    'stop its deliveries, or its sends',
    'pause orders',
    'pause orders production',
  ).addArgument(new Argument('[flow]', 'what to stop').choices(FLOWS).default('consumption'));
  reaching(pause, async (api, [name = '', flow = 'consumption'], options: Shown) =>
    report(options, await api.post(destinationPath(name, 'pause'), { flow }), `Paused the ${flow} of ${name}`),
  );

  const resume = define(program, 'resume <destination>', 'end one of its pauses, or all', 'resume orders').addArgument(
    new Argument('[flow]', 'what to resume').choices(FLOWS),
  );
  reaching(resume, async (api, [name = '', flow], options: Shown) =>
    report(options, await api.post(destinationPath(name, 'resume'), { flow }), `Resumed ${name}`),
  );

  const concurrency = define(
    program,
    'concurrency <bean>',
    "change a running bean's concurrency",
    'concurrency PlaceOrder 32',
  ).argument('<number>', 'the most handlers at once, until the app restarts', wholeNumber);
  reaching(
    concurrency,
    async (api, [bean = '', number], options: Shown) => {
      if ((await api.get<unknown[]>('beans')).length === 0)
        throw new BeanpostError('NOT_RUNNING', 'No running app with beans was found. Start it, or pass its --url.');
      const answer = await api.post(`beans/${encodeURIComponent(bean)}/concurrency`, { concurrency: Number(number) });
      report(options, answer, `${bean} now has a concurrency of ${number}`);
    },
    'beans',
  );
}

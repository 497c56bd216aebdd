import { createRequire } from 'node:module';
import { Command } from 'commander';
import { addAppCommands } from './commands/apps.js';
import { addBrowseCommands } from './commands/browse.js';
import { addConnectionCommands } from './commands/connections.js';
import { addControlCommands } from './commands/control.js';
import { examples } from './commands/define.js';
import { addFileCommands } from './commands/files.js';
import { addRepairCommands } from './commands/repair.js';
import { addSendCommand } from './commands/send.js';
import { addServeCommand } from './commands/serve.js';
import { addStatsCommand } from './commands/stats.js';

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
${examples('run app.ts', 'serve', 'stats --watch', 'failures orders.errors', 'replay orders.errors --all')}`,
    );
  addAppCommands(program);
  addServeCommand(program);
  addStatsCommand(program);
  addBrowseCommands(program);
  addSendCommand(program);
  addRepairCommands(program);
  addControlCommands(program);
  addConnectionCommands(program);
  addFileCommands(program);
  return program;
}

import type { Command } from 'commander';
import { homeOf } from '../../app/provider-url.js';
import { contactOf } from '../../server/contact.js';
import { printJson } from '../output.js';
import { define, wholeNumber } from './define.js';

export function addAppCommands(program: Command): void {
  define(
    program,
    'run <module>',
    "start a module's app, with its console, until a signal stops it",
    'run app.ts',
    'run app.ts --port 7070',
  )
    .option('--port <number>', "for the console (default: the app's own, else any that is free)", wholeNumber)
    .action(run);
  define(
    program,
    'asyncapi <module>',
    "print an AsyncAPI 3 document of a module's app",
    'asyncapi app.ts --title Shop > asyncapi.json',
  )
    .option('--title <text>', "the document's title")
    .option('--api-version <text>', "the document's version")
    .action(async (module: string, { title, apiVersion }: { title?: string; apiVersion?: string }) => {
      const { app } = await (await import('../app-module.js')).loadApp(module);
      printJson(app.asyncapi({ title, version: apiVersion }));
    });
}

async function run(module: string, { port }: { port?: number }): Promise<void> {
  const [{ App }, { loadApp }] = await Promise.all([import('../../app/app.js'), import('../app-module.js')]);
  const { app, options } = await loadApp(module);
  App.configure(app, { stopOnSignals: true, http: { ...options.http, port: port ?? options.http?.port ?? 0 } });
  await app.start();
  const tokenFile = (await contactOf(homeOf(options.provider)))?.tokenFile;
  process.stderr.write(`The console is at ${app.http.url}${tokenFile ? ` and its token is in ${tokenFile}` : ''}\n`);
}

import type { Command } from 'commander';
import type { ServeOptions } from '../server.js';
import { define, wholeNumber } from './define.js';

export function addServeCommand(program: Command): void {
  define(
    program,
    'serve',
    'serve the built-in broker to other processes, until a signal stops it',
    'serve',
    'serve --port 7070 --store file:data',
    'serve --host 0.0.0.0 --cert cert.pem --key key.pem --access access.json',
  )
    .option('--port <number>', '0 takes any that is free', wholeNumber, 7070)
    .option('--host <address>', 'any but loopback needs --cert and --key, or --insecure', '127.0.0.1')
    .option(
      '--store <url>',
      'file:<directory>, postgres://… or memory: (default: BEANPOST_URL if it is one, else file:.beanpost)',
    )
    .option('--cert <path>', 'a TLS certificate, with its chain, in PEM')
    .option('--key <path>', "that certificate's key, in PEM")
    .option('--insecure', 'listen beyond loopback without TLS, as behind a proxy that adds it')
    .option('--access <path>', 'a JSON file of "users" and "roles"')
    .option(
      '--token-file <path>',
      "holds the operator's token, and is made if missing (default: BEANPOST_TOKEN, else .beanpost/token)",
    )
    .action(async (options: ServeOptions) => (await import('../server.js')).serve(options));
}

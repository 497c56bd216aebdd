import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { App, createApp } from '../app/app.js';
import { type AppOptions, appOptions, blueprintOf } from '../app/app-options.js';
import { defaultUrl, homeOf } from '../app/provider-url.js';
import type { Destination } from '../core/destination.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { invalidOption, parseOptions } from '../core/options.js';
import { STORE_FILE } from '../provider/store-file.js';
import { findContact } from '../server/contact.js';
import { isToken, readToken, TOKEN_RULE, tokenFileIn } from '../server/token.js';
import { ApiClient } from './api-client.js';
import { loadApp } from './app-module.js';

export interface Reach {
  readonly url?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly provider?: string | undefined;
  readonly app?: string | undefined;
  readonly on?: string | undefined;
}

/** The app at `url`; else the one that runs on this machine on the provider; else the provider itself. */
export async function connect(reach: Reach): Promise<ApiClient> {
  const options = reach.app === undefined ? {} : App.configure(await loadApp(reach.app));
  const named = reach.provider ?? options.provider ?? (process.env.BEANPOST_URL?.trim() || undefined);
  const home = homeOf(named);
  if (reach.url !== undefined) {
    const url = parseUrl(reach.url);
    // This machine's token is not for another's to see.
    const isLocal = /^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname);
    return overHttp(url.href, await tokenFor(reach, options, isLocal ? tokenFileIn(home.directory) : undefined), reach);
  }
  const contact = await findContact(home.directory);
  if (contact && (named === undefined || contact.provider === home.provider))
    return overHttp(contact.url, await tokenFor(reach, options, contact.tokenFile), reach);
  return inThisProcess({ ...options, provider: named }, home.directory, reach);
}

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw invalidOption(
    '--url',
    "it must be the address of an app's console, such as http://127.0.0.1:7070, with no password",
  );
}

async function tokenFor({ tokenFile }: Reach, { http }: AppOptions, usualFile: string | undefined): Promise<string> {
  if (tokenFile !== undefined) return readToken(tokenFile);
  const given = process.env.BEANPOST_TOKEN?.trim() || http?.token;
  if (isToken(given)) return given;
  if (given) throw invalidOption('BEANPOST_TOKEN', `it must be ${TOKEN_RULE}`);
  if (usualFile !== undefined && existsSync(usualFile)) return readToken(usualFile);
  throw new BeanpostError('ACCESS_REFUSED', "The app's token is needed. Set BEANPOST_TOKEN, or pass --token-file.");
}

function overHttp(url: string, token: string, { on }: Reach): ApiClient {
  const send = (request: Request): Promise<Response> =>
    fetch(request).catch((error: Error) => {
      if (request.signal.aborted) throw request.signal.reason;
      const { code, message } = describeError(error.cause ?? error);
      throw new BeanpostError(
        'CONNECTION_FAILED',
        `No app answers at ${url} (${code ?? message}). Check that it is running, with "http".`,
      );
    });
  return new ApiClient({ url, token, on, send, close: async () => {} });
}

/** An app with the same destinations and no beans, which is asked in the same way as a running one. */
async function inThisProcess(options: AppOptions, directory: string, { on }: Reach): Promise<ApiClient> {
  const { provider = defaultUrl() } = options;
  const url = typeof provider === 'string' ? provider.trim() : '';
  if (/^memory:/i.test(url) || (/^file:/i.test(url) && !existsSync(join(directory, STORE_FILE)))) {
    const where = /^file:/i.test(url) ? `no store in ${directory}` : 'a store in memory cannot be opened';
    throw new BeanpostError('NOT_RUNNING', `No running app was found, and ${where}. Pass --url, --provider or --app.`);
  }
  const { destinations, beans, bridges } = blueprintOf(parseOptions('createApp()', appOptions, options));
  const known = [
    ...destinations,
    ...[...beans, ...bridges.flatMap(({ from, to }) => [from, to])].flatMap((user) =>
      user.provider === user.destination.provider ? user.destination : [],
    ),
  ];
  const token = randomBytes(16).toString('hex');
  const app = createApp({
    // A standby would wait for the store's owner to end.
    provider: url ? url.replace(/(?<=^postgres.*[?&])standby=[^&]*/i, 'standby=false') : provider,
    destinations: known as unknown as Destination[],
    http: { token },
    logger: pino({ level: 'error' }, pino.destination(2)),
  });
  await app.start().catch((cause: unknown) => {
    if (!hasCode(cause, 'STORE_LOCKED')) throw cause;
    const message =
      'The store is in use by a running app that was not found. Give that app http: { port: 7070 }, or pass its --url.';
    throw new BeanpostError('STORE_LOCKED', message, { cause });
  });
  return new ApiClient({
    url: 'http://beanpost',
    token,
    on,
    send: app.http.fetch,
    close: async () => void (await app.stop()),
  });
}

import { readFile } from 'node:fs/promises';
import { createApp } from '../app/app.js';
import { storeAt } from '../app/built-in.js';
import { DEFAULT_STORE, defaultUrl, directoryOf, homeOf, splitUrl } from '../app/provider-url.js';
import { stopOnSignals } from '../app/signals.js';
import { isPlainObject } from '../core/body/json.js';
import { type BeanpostError, hasCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { parseOptions } from '../core/options.js';
import { isLoopback } from '../core/token.js';
import { contactOf, leaveContact, removeContact } from '../server/contact.js';
import { type HttpOptions, httpOptions } from '../server/http-options.js';
import { ensureToken, tokenFileIn, tokenInEnvironment } from '../server/token.js';
import { badUsage } from './faults.js';

export interface ServeOptions {
  readonly port: number;
  readonly host: string;
  readonly store?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly insecure?: boolean;
  readonly access?: string;
  readonly tokenFile?: string;
}

/** How this command's user sets what an app's errors name. */
const FLAGS: Readonly<Record<string, string>> = {
  'createApp(): ': '',
  '"http.port"': '--port',
  '"http.host"': '--host',
  '"http.tls"': 'TLS',
  '"http.token"': '--token-file',
};

/** Runs an app that has no beans and serves its broker. */
export async function serve(options: ServeOptions): Promise<void> {
  const { port, host, insecure } = options;
  const store = storeOf(options);
  // Whatever the store, clients and commands in this directory look here for the token and the address.
  const usual = { directory: homeOf(DEFAULT_STORE).directory, provider: 'served' };
  const tokenFile = options.tokenFile ?? (tokenInEnvironment() ? undefined : tokenFileIn(usual.directory));
  const settings = { tls: await tlsOf(options), ...(await accessOf(options)) };
  // A file that is named wins over the environment, as in the other commands.
  const token =
    options.tokenFile !== undefined && tokenInEnvironment() ? await ensureToken(options.tokenFile) : undefined;
  const app = createApp({
    provider: store,
    http: { port, host, insecure, token, tokenFile, broker: true, ...settings },
  });
  const stopListening = stopOnSignals(async () => {
    const { url } = app.http;
    await Promise.all([app.stop(), url && removeContact(usual, url)]);
    stopListening();
  });
  await app.start().catch((error: unknown) => Promise.reject(inFlags(error)));
  const contact = await contactOf(homeOf(store));
  if (contact && homeOf(store).directory !== usual.directory)
    await leaveContact(usual.directory, { ...contact, provider: usual.provider }).catch(() => {});
  const url = app.http.url as string;
  const lines = [
    `Serving ${describeStore(store)}`,
    `Connect:  BEANPOST_URL=${url.replace(/^http/, 'ws')}${isLoopback(host) ? '' : ", or by this machine's name"}`,
    `Token:    in ${tokenFile ?? 'BEANPOST_TOKEN'}${tokenFile ? '; a client elsewhere needs it in BEANPOST_TOKEN' : ''}`,
    `Console:  ${url}`,
  ];
  process.stderr.write(`${lines.join('\n')}\n`);
}

/** One `.env` can serve both sides, since the `ws://` URL in it is no store. */
function storeOf({ store }: ServeOptions): string {
  const url = store?.trim() ?? defaultUrl();
  if (storeAt(url)) return url;
  if (store === undefined && /^(wss?|amqps?):\/\//i.test(url)) return DEFAULT_STORE;
  throw badUsage(
    `${store === undefined ? 'BEANPOST_URL' : '--store'} must be file:<directory>, postgres://… or memory:.`,
  );
}

/** The rest of a URL can hold a password. */
function describeStore(store: string): string {
  const directory = directoryOf(store);
  if (directory) return `the store in ${directory}`;
  return splitUrl(store)[0].toLowerCase() === 'memory'
    ? 'a store in memory, which ends with this process'
    : 'a PostgreSQL store';
}

async function tlsOf({ cert, key, host, insecure }: ServeOptions): Promise<HttpOptions['tls']> {
  if (cert !== undefined && key !== undefined) return { cert: await read(cert), key: await read(key) };
  if (cert !== undefined || key !== undefined) throw badUsage('TLS needs both --cert and --key.');
  if (isLoopback(host) || insecure) return undefined;
  throw badUsage(
    `Beyond loopback, tokens would travel in the clear. Pass --cert and --key, or --insecure to allow that.`,
  );
}

async function accessOf({ access: path }: ServeOptions): Promise<Pick<HttpOptions, 'users' | 'roles'>> {
  if (path === undefined) return {};
  const given = parsed(await read(path));
  if (!isPlainObject(given) || Object.keys(given).some((name) => name !== 'users' && name !== 'roles'))
    throw badUsage(`${path} must be a JSON object with only "users" and "roles".`);
  const { users, roles } = parseOptions(path, httpOptions, given);
  return { users, roles };
}

/** The parser's own error would quote the text, which holds tokens. */
function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

async function read(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw badUsage(`${path} cannot be read (${describeError(error).code}).`);
  });
  const text = new TextDecoder().decode(bytes);
  if (text.trim() === '') throw badUsage(`${path} is empty.`);
  return text;
}

function inFlags(error: unknown): unknown {
  if (!hasCode(error, 'INVALID_OPTION')) return error;
  const { message } = error as BeanpostError;
  return badUsage(Object.entries(FLAGS).reduce((text, [name, flag]) => text.replace(name, flag), message));
}

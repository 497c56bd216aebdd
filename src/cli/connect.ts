import { existsSync } from 'node:fs';
import type { AppOptions } from '../app/app-options.js';
import { homeOf } from '../app/provider-url.js';
import { BeanpostError } from '../core/errors.js';
import { isLoopback } from '../core/token.js';
import { type Contact, contactsIn } from '../server/contact.js';
import { readToken, tokenFileIn, tokenInEnvironment } from '../server/token.js';
import { badUsage } from './faults.js';
import { hasLeft, isReady, overHttp, type Token } from './over-http.js';
import type { Transport } from './transport.js';

export interface Reach {
  readonly url?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly provider?: string | undefined;
  readonly app?: string | undefined;
  /** Which to ask, where a broker's server and its workers both run. */
  readonly wants?: 'broker' | 'beans' | undefined;
}

/**
 * The app at `url`; else the server at a `ws://` provider; else the app that runs on this machine on the provider; else
 * the provider itself. Only that last way, and `app`, load the library.
 */
export async function connect(reach: Reach): Promise<Transport> {
  const options = reach.app === undefined ? {} : (await (await import('./app-module.js')).loadApp(reach.app)).options;
  const named = reach.provider ?? options.provider ?? (process.env.BEANPOST_URL?.trim() || undefined);
  const home = homeOf(named);
  const contacts = await contactsIn(home.directory);
  const atAddress = async (url: URL): Promise<Transport> => {
    // This machine's token is not for another's to see.
    const usualFile = options.http?.tokenFile ?? (isLoopback(url.hostname) ? tokenFileIn(home.directory) : undefined);
    return overHttp({ url: url.href }, await tokenFor(reach, options, usualFile));
  };
  if (reach.url !== undefined) return atAddress(parseUrl(reach.url));
  // A server may not know the schemas that a module has, and it runs none of its workers' beans.
  const wantsServer = reach.wants !== 'beans' && reach.app === undefined;
  for (const url of wantsServer ? serversAt(named) : []) if (await isReady({ url: url.href })) return atAddress(url);
  const rankOf = ({ servesBroker = false, provider }: Contact): number =>
    (servesBroker === wantsServer ? 0 : 2) + (provider === home.provider ? 0 : 1);
  const fitting = contacts.filter(({ provider }) => named === undefined || provider === home.provider);
  for (const contact of fitting.sort((a, b) => rankOf(a) - rankOf(b)))
    if (!(await hasLeft(contact))) return overHttp(contact, await tokenFor(reach, options, contact.tokenFile));
  return (await import('./in-process.js')).inThisProcess({ ...options, provider: named });
}

/** A server's API has the address of its broker. A URL with a fault is left for the provider to explain. */
function serversAt(provider: AppOptions['provider']): URL[] {
  const urls = typeof provider === 'string' ? provider.split(',').map((url) => url.trim()) : [];
  const sound = urls.filter((url) => /^wss?:\/\/[^@?#]+$/i.test(url) && URL.canParse(url));
  return sound.map((url) => new URL(url.replace(/^ws/i, 'http')));
}

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw badUsage(
    "--url must be the address of an app's console, such as http://127.0.0.1:7070, with no password. A broker's goes in --provider.",
  );
}

async function tokenFor({ tokenFile }: Reach, { http }: AppOptions, usualFile: string | undefined): Promise<Token> {
  if (tokenFile !== undefined) return { value: await readToken(tokenFile), source: tokenFile };
  const inEnvironment = tokenInEnvironment();
  if (inEnvironment) return { value: inEnvironment, source: 'BEANPOST_TOKEN' };
  if (http?.token) return { value: http.token, source: "the app's module" };
  if (usualFile !== undefined && existsSync(usualFile)) return { value: await readToken(usualFile), source: usualFile };
  throw new BeanpostError('ACCESS_REFUSED', "The app's token is needed. Set BEANPOST_TOKEN, or pass --token-file.");
}

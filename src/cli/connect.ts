import { existsSync } from 'node:fs';
import type { AppOptions } from '../app/app-options.js';
import { homeOf } from '../app/provider-url.js';
import { BeanpostError } from '../core/errors.js';
import { isLoopback } from '../core/token.js';
import { findContact } from '../server/contact.js';
import { readToken, tokenFileIn, tokenInEnvironment } from '../server/token.js';
import { badUsage } from './faults.js';
import { hasLeft, overHttp, type Token } from './over-http.js';
import type { Transport } from './transport.js';

export interface Reach {
  readonly url?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly provider?: string | undefined;
  readonly app?: string | undefined;
}

/**
 * The app at `url`; else the one that runs on this machine on the provider; else the provider itself. Only that last
 * way, and `app`, load the library.
 */
export async function connect(reach: Reach): Promise<Transport> {
  const options = reach.app === undefined ? {} : (await (await import('./app-module.js')).loadApp(reach.app)).options;
  const named = reach.provider ?? options.provider ?? (process.env.BEANPOST_URL?.trim() || undefined);
  const home = homeOf(named);
  if (reach.url !== undefined) {
    const url = parseUrl(reach.url);
    // This machine's token is not for another's to see.
    const isLocal = isLoopback(url.hostname);
    const usualFile = options.http?.tokenFile ?? (isLocal ? tokenFileIn(home.directory) : undefined);
    return overHttp(url.href, await tokenFor(reach, options, usualFile));
  }
  const contact = await findContact(home.directory);
  if (contact && (named === undefined || contact.provider === home.provider) && !(await hasLeft(contact.url)))
    return overHttp(contact.url, await tokenFor(reach, options, contact.tokenFile));
  return (await import('./in-process.js')).inThisProcess({ ...options, provider: named });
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

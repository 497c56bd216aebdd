import { hostname } from 'node:os';
import type { ConnectionOptions } from 'node:tls';
import type { z } from 'zod';
import { type Duration, positiveDuration } from '../../core/duration.js';
import { randomId } from '../../core/ids.js';
import { headerText, invalidOption, optionsOf, parseOptions, tokenOption } from '../../core/options.js';
import { splitUrls, tlsOption, urlsOption } from '../server-list.js';

export interface RemoteOptions {
  /** `ws://host:port` or `wss://…`, with the path of a proxy if there is one. Several, in a list or between commas, are tried in turn. */
  readonly urls: string | readonly string[];
  /** Default: `BEANPOST_TOKEN`; else, for a server on this machine, the one in `.beanpost/token`. */
  readonly token?: string | undefined;
  /** What operators see. A second open connection with the same one is refused. Default: the host, the process id and a random part. */
  readonly clientId?: string | undefined;
  /** For `wss://`: `ca`, `cert`, `key` and the rest of Node's TLS options. Default: the system's authorities. */
  readonly tls?: ConnectionOptions | undefined;
  /** For each server. Default: `'10s'`. */
  readonly connectTimeout?: Duration | undefined;
}

const OWNER = 'The remote provider';

const remoteOptions = optionsOf({
  urls: urlsOption,
  token: tokenOption.optional(),
  clientId: headerText.default(() => `${hostname()}:${process.pid}:${randomId().slice(0, 4)}`),
  tls: tlsOption.optional(),
  connectTimeout: positiveDuration.default(10_000),
});

export type Settings = Omit<z.output<typeof remoteOptions>, 'urls'> & {
  /** With no slash at the end. */
  readonly urls: readonly string[];
};

export function parseSettings(given: RemoteOptions): Settings {
  const settings = parseOptions(OWNER, remoteOptions, given);
  const urls = splitUrls(settings.urls).map(parseUrl);
  if (settings.tls && urls.some((url) => url.startsWith('ws:')))
    throw invalidOption(OWNER, 'option "tls" is set, so every URL must start with wss://');
  return { ...settings, urls };
}

function parseUrl(given: string, index: number): string {
  const text = given.replace(/^\s+|[\s,]+$/g, '');
  if (/[@?#]/.test(text)) {
    const fault = 'has credentials or a query; give the token in BEANPOST_TOKEN, or to remote({ urls, token })';
    throw invalidOption(OWNER, `URL ${index + 1} ${fault}`);
  }
  if (/^wss?:\/\/[^/]/i.test(text) && URL.canParse(text)) return new URL(text).href.replace(/\/+$/, '');
  throw invalidOption(OWNER, `URL ${index + 1} must have the form ws://host:port or wss://host:port`);
}

import { hash } from 'node:crypto';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ProviderChoice } from '../core/provider-choice.js';
import type { Home } from '../server/contact.js';

/* What a provider's URL says. The CLI asks before it knows whether it must load any provider. */

const DEFAULT_DIRECTORY = '.beanpost';
export const DEFAULT_STORE: string = `file:${DEFAULT_DIRECTORY}`;

export function defaultUrl(): string {
  return process.env.BEANPOST_URL?.trim() || DEFAULT_STORE;
}

export function splitUrl(url: string): [scheme: string, rest: string] {
  const [, scheme = '', rest = ''] = /^([a-z][a-z\d+.-]*):(.*)$/is.exec(url) ?? [];
  return [scheme, rest];
}

/** Of a file store. Takes a plain path, as in `file:data`, and a real URL, as in `file:///var/lib/my%20app`. */
export function directoryOf(url: string): string | undefined {
  const [scheme, rest] = splitUrl(url);
  if (scheme.toLowerCase() !== 'file' || rest === '') return undefined;
  if (rest.startsWith('///') || /^\/\/localhost\//i.test(rest)) return resolve(fileURLToPath(url));
  return resolve(rest.startsWith('//') ? rest.slice(2) : rest);
}

/** Where the CLI looks for the app that runs on a provider: in a file store's directory, else in the default store's. */
export function homeOf(choice: ProviderChoice = defaultUrl()): Home {
  const url = typeof choice === 'string' || Array.isArray(choice) ? [choice].flat().join().trim() : undefined;
  const directory = url && directoryOf(url);
  // Not by its path, since a link or a mount gives one directory several.
  if (directory) return { directory, provider: 'file' };
  return { directory: resolve(DEFAULT_DIRECTORY), provider: url && hash('sha256', url).slice(0, 8) };
}

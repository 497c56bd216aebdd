import { existsSync } from 'node:fs';
import { BeanpostError } from '../core/errors.js';
import { isLoopback } from '../core/token.js';
import type { Provider } from '../provider/provider.js';
import { parseSettings, type RemoteOptions } from '../provider/remote/options.js';
import { RemoteProvider } from '../provider/remote/remote-provider.js';
import { readToken, tokenFileIn, tokenInEnvironment } from '../server/token.js';
import { homeOf } from './provider-url.js';

/** The built-in broker that another process serves. A plain `ws://` URL as `provider` is the same with no other option. */
export function remote(options: RemoteOptions): Provider {
  return new RemoteProvider(parseSettings(options), tokenFor);
}

async function tokenFor(url: string): Promise<string> {
  const token = tokenInEnvironment();
  if (token) return token;
  const file = tokenFileIn(homeOf(url).directory);
  if (isLoopback(new URL(url).hostname) && existsSync(file)) return readToken(file);
  throw new BeanpostError(
    'ACCESS_REFUSED',
    "it needs the server's token, in BEANPOST_TOKEN or in remote({ urls, token })",
  );
}

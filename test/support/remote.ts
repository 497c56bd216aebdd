import { type AppOptions, type HttpOptions, type RemoteOptions, remote } from 'beanpost';
import { startApp } from './apps.js';

export const TOKEN = 'the-token-of-the-operator';

/** An app that serves its broker on a free port, until the test ends. */
export async function startServer(http: HttpOptions = {}, options: AppOptions = {}) {
  const server = await startApp({ ...options, http: { port: 0, token: TOKEN, broker: true, ...http } });
  const url = (server.http.url as string).replace('http', 'ws');
  const provider = (settings: Partial<RemoteOptions> = {}) => remote({ urls: url, token: TOKEN, ...settings });
  return { server, url, port: Number(new URL(url).port), provider };
}

import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { App } from 'beanpost';
import { onTestFinished } from 'vitest';

/** Resolves to the address of a loopback server, which is closed when the test ends. */
export async function listen(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export function mountInNode(app: App) {
  return listen(app.http.listener);
}

import { randomUUID } from 'node:crypto';
import { inject, onTestFinished } from 'vitest';
import type { SharedBroker } from './rabbitmq-setup.js';

/** One for each installed version, for `describe.each`. */
export const brokers = inject('brokers');

export async function manage(broker: SharedBroker, method: string, path: string, body?: object) {
  const response = await fetch(`http://127.0.0.1:${broker.httpPort}/api/${path}`, {
    method,
    headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
  return text ? JSON.parse(text) : undefined;
}

/** An empty virtual host, deleted when the test ends. */
export async function freshVhost(broker: SharedBroker) {
  const vhost = randomUUID();
  await manage(broker, 'PUT', `vhosts/${vhost}`, {});
  await manage(broker, 'PUT', `permissions/${vhost}/guest`, { configure: '.*', write: '.*', read: '.*' });
  onTestFinished(() => manage(broker, 'DELETE', `vhosts/${vhost}`));
  return { vhost, url: `amqp://127.0.0.1:${broker.port}/${vhost}` };
}

import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import amqp from 'amqplib';
import type { App, Provider } from 'beanpost';
import { expect, onTestFinished } from 'vitest';
import { fileProvider, rabbitMqProviders, remoteProvider } from '../support/providers.js';
import type { SharedBroker } from '../support/rabbitmq-setup.js';
import { eventually } from '../support/wait.js';

/** Two built-in brokers, two remote ones, and each RabbitMQ in both directions. */
export const routes = [
  [fileProvider, fileProvider] as const,
  [remoteProvider, remoteProvider] as const,
  ...rabbitMqProviders.flatMap((rabbit) => [[fileProvider, rabbit] as const, [rabbit, fileProvider] as const]),
].map(([near, far]) => ({
  name: `${near.name} to ${far.name}`,
  setUp: async (): Promise<{ near: () => Provider; far: () => Provider }> => ({
    near: await near.setUp(),
    far: await far.setUp(),
  }),
}));

export function healthBecomes(app: App, status: string) {
  return eventually(() => expect(app.health().status).toBe(status));
}

/** A channel of a program that knows nothing of beanpost. */
export async function plainChannel(url: string) {
  const connection = await amqp.connect(url);
  onTestFinished(() => connection.close());
  return connection.createConfirmChannel();
}

/** A way to a broker that the test can cut, or make swallow what is sent. It starts closed. */
export async function doorTo(broker: SharedBroker, vhost: string) {
  const sockets = new Set<Socket>();
  let state: 'open' | 'closed' | 'silent' = 'closed';
  const server = createServer((client) => {
    client.on('error', () => {});
    if (state === 'closed') return void client.destroy();
    const upstream = connect(broker.port, '127.0.0.1').on('error', () => {});
    sockets.add(client);
    client.on('data', (chunk) => {
      if (state === 'open') upstream.write(chunk);
      else door.swallowed += chunk;
    });
    upstream.pipe(client);
    upstream.on('close', () => client.destroy());
    client.on('close', () => {
      sockets.delete(client);
      upstream.destroy();
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const door = {
    url: `amqp://127.0.0.1:${(server.address() as AddressInfo).port}/${vhost}`,
    swallowed: '',
    open() {
      state = 'open';
    },
    silence() {
      state = 'silent';
    },
    close() {
      state = 'closed';
      for (const socket of sockets) socket.destroy();
    },
  };
  onTestFinished(() => {
    door.close();
    server.close();
  });
  return door;
}

import { onTestFinished, vi } from 'vitest';
import { tempFolder } from './folders.js';
import { freshDatabase, sharedPostgres } from './postgres.js';
import { brokers, freshVhost } from './rabbitmq.js';
import { startServer, TOKEN } from './remote.js';

export interface Address {
  readonly name: string;
  /** The URL of an empty broker, which also works in a child process. */
  address(): Promise<string>;
}

export const fileAddress: Address = { name: 'file', address: async () => `file:${tempFolder()}` };

export const remoteAddress: Address = {
  name: 'remote',
  async address() {
    vi.stubEnv('BEANPOST_TOKEN', TOKEN);
    onTestFinished(() => void vi.unstubAllEnvs());
    return (await startServer({}, { provider: await fileAddress.address() })).url;
  },
};

/** Empty where no PostgreSQL is installed. */
export const postgresAddresses: Address[] = sharedPostgres ? [{ name: 'PostgreSQL', address: freshDatabase }] : [];

export const rabbitMqAddresses = brokers.map(
  (broker): Address => ({ name: broker.name, address: async () => (await freshVhost(broker)).url }),
);

/** Those that are reached over a socket. */
export const networkAddresses = [remoteAddress, ...postgresAddresses, ...rabbitMqAddresses];

import type { TestProject } from 'vitest/node';
import { installedRabbitMqs, startRabbitMq } from './rabbitmq-node.js';

/** A running broker that test files share. Each test gets a virtual host of its own. */
export interface SharedBroker {
  readonly name: string;
  readonly version: string;
  readonly bin: string;
  readonly port: number;
  readonly httpPort: number;
}

declare module 'vitest' {
  interface ProvidedContext {
    brokers: SharedBroker[];
  }
}

export default async function startBrokers(project: TestProject) {
  const bins = installedRabbitMqs();
  const clusters = await Promise.all(bins.map((bin) => startRabbitMq(bin, { plugins: ['rabbitmq_management'] })));
  const brokers = clusters.map(async ({ nodes: [node] }, index) => {
    const { port, httpPort } = node as NonNullable<typeof node>;
    const headers = { authorization: `Basic ${btoa('guest:guest')}` };
    const overview = await (await fetch(`http://127.0.0.1:${httpPort}/api/overview`, { headers })).json();
    const version = (overview as { rabbitmq_version: string }).rabbitmq_version;
    return { name: `RabbitMQ ${version}`, version, bin: bins[index] as string, port, httpPort };
  });
  project.provide('brokers', await Promise.all(brokers));
  return async () => void (await Promise.all(clusters.map((cluster) => cluster.stop())));
}

import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { HOW_TO_GET_POSTGRES, installedPostgres, startPostgres } from '../support/postgres-server.js';
import { HOW_TO_GET_RABBITMQ, installedRabbitMqs, startRabbitMq } from '../support/rabbitmq-node.js';
import { freePort, startServer, stopServer } from '../support/servers.js';
import { startRedis } from './redis.js';
import type { Workload } from './workloads.js';

export interface Entrant {
  readonly label: string;
  /** A file in `subjects`. */
  readonly subject: string;
  readonly address: string;
  /** It is shown, and is not a peer to compare with. */
  readonly isAside?: boolean;
  /** It has no replies, or no server that another process could reach. */
  readonly lacks?: readonly Workload['needs'][];
  /** The workloads in which it differs from another entrant. Default: all. */
  readonly only?: readonly string[] | undefined;
  /** Default: the Node that runs the benchmark. */
  readonly node?: string;
}

/** Starts the servers for one provider's comparison. The first entrant is beanpost. */
export type Suite = (folder: string) => Promise<{ entrants: Entrant[]; stop(): Promise<unknown> }>;

/** For the peers that need Node 22 or later. */
function newerNode() {
  if (Number.parseInt(process.versions.node, 10) >= 22) return process.execPath;
  const node = fileURLToPath(new URL('../../.tools/node/bin/node', import.meta.url));
  if (existsSync(node)) return node;
  throw new Error(
    'Two peers need Node 22. Use that, or: micromamba create -p "$PWD/.tools/node" -c conda-forge nodejs=24',
  );
}

function startOwnPostgres() {
  const bin = installedPostgres();
  if (!bin) throw new Error(HOW_TO_GET_POSTGRES);
  return startPostgres(bin);
}

export const suites: Record<string, Suite> = {
  async 'built-in'(folder) {
    const node = newerNode();
    const postgres = await startOwnPostgres();
    const redis = await startRedis(folder).catch((error) => postgres.stop().then(() => Promise.reject(error)));
    const lacks = ['replies', 'server'] as const;
    const entrants: Entrant[] = [
      { label: 'beanpost', subject: 'beanpost', address: folder, lacks: ['server'] },
      { label: 'BullMQ', subject: 'bullmq', address: redis.address },
      { label: 'graphile-worker', subject: 'graphile-worker', address: postgres.url(), lacks, node },
      { label: 'pg-boss', subject: 'pg-boss', address: postgres.url(), lacks, node },
      { label: 'plainjob', subject: 'plainjob', address: folder, lacks },
    ];
    return { entrants, stop: () => Promise.all([redis.stop(), postgres.stop()]) };
  },

  async remote(folder) {
    process.env.BEANPOST_TOKEN = randomUUID();
    const redis = await startRedis(folder);
    const port = await freePort();
    const script = fileURLToPath(new URL('server.ts', import.meta.url));
    const server = await startServer(
      process.execPath,
      ['--import', 'tsx', script, join(folder, 'store'), `${port}`],
      /ready/,
    );
    const entrants = [
      { label: 'beanpost', subject: 'beanpost', address: `ws://127.0.0.1:${port}` },
      { label: 'BullMQ', subject: 'bullmq', address: redis.address },
    ];
    return { entrants, stop: () => Promise.all([redis.stop(), stopServer(server)]) };
  },

  async postgres(folder) {
    const { url, stop } = await startOwnPostgres();
    const entrants: Entrant[] = [
      { label: 'beanpost', subject: 'beanpost', address: url(), lacks: ['server'] },
      { label: 'beanpost on a file', subject: 'beanpost', address: folder, isAside: true },
    ];
    return { entrants, stop };
  },

  async rabbitmq() {
    const bin = installedRabbitMqs().at(-1);
    if (!bin) throw new Error(HOW_TO_GET_RABBITMQ);
    const { nodes, stop } = await startRabbitMq(bin);
    const address = `amqp://guest:guest@127.0.0.1:${nodes[0]?.port}`;
    const frameworks = [100, 1000].flatMap((prefetch) =>
      ['rabbitmq-client', 'golevelup', 'nestjs'].map((subject) => ({
        label: `${subject}@${prefetch}`,
        subject,
        address: `${address}#${prefetch}`,
        isAside: prefetch > 100,
        only: prefetch > 100 ? ['drain', 'forward'] : undefined,
      })),
    );
    const packed = {
      label: 'beanpost, packed',
      subject: 'beanpost',
      address: `${address}#pack`,
      isAside: true,
      only: ['pipeline', 'drain', 'forward'],
    };
    const ceiling = { label: 'amqplib', subject: 'amqplib', address, isAside: true };
    return {
      entrants: [
        { label: 'beanpost', subject: 'beanpost', address, lacks: ['server'] },
        packed,
        ...frameworks,
        ceiling,
      ],
      stop,
    };
  },
};

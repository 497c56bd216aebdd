import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { PostgresServer } from '../support/postgres-server.js';
import { startProxy } from '../support/proxy.js';
import type { RabbitCluster } from '../support/rabbitmq-node.js';
import { freePort } from '../support/servers.js';
import { bundleProgram } from './bundle.js';
import type { Cleanup } from './cleanup.js';
import { makeDatabases } from './databases.js';
import { makeDisk } from './disk.js';
import { HistoryFile } from './history-file.js';
import { Member } from './member.js';
import type { SetUp } from './set-ups.js';

export interface RigOptions {
  readonly setUp: SetUp;
  readonly seed: number;
  /** An empty folder for the history and the apps' log. */
  readonly folder: string;
  readonly postgres: PostgresServer;
  /** An empty virtual host. Without its `node`, the broker is shared with others and is never restarted. */
  readonly rabbitMq?: { readonly url: string; readonly node?: RabbitCluster['nodes'][number] };
  /** The mean ms between the messages of each of the sender's seven lanes. */
  readonly pace: number;
  readonly hasSmallDisk: boolean;
  readonly deduplicationWindow?: string;
}

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** Starts a set-up's processes. Each reaches its broker and its databases through proxies of its own. */
export async function startRig(options: RigOptions, cleanup: Cleanup) {
  const { setUp, seed, folder, postgres, rabbitMq, pace, deduplicationWindow } = options;
  const { name, store, traits, hasTwoPhases, hasStandby = false } = setUp;
  const history = new HistoryFile(join(folder, 'history.jsonl'));
  history.record('setUp', { name, seed, traits });
  const disk = makeDisk(options.hasSmallDisk, cleanup);
  const program = await bundleProgram(cleanup);
  const databases = await makeDatabases(postgres, disk, cleanup);
  const storeUrl = {
    memory: 'memory:',
    file: `file:${join(disk.folder, 'store')}`,
    postgres: `${databases.urls[0]}?standby=${hasStandby}`,
    rabbitmq: rabbitMq?.url as string,
  }[store];
  const port = await freePort();
  const isRemote = Object.values(setUp.members).flat().includes('broker');
  const shared = {
    seed,
    traits,
    hasTwoPhases,
    pace,
    deduplicationWindow,
    port,
    history: history.path,
    log: join(folder, 'log.jsonl'),
    // A file has no standby, so there the bridge stays within the broker.
    archive: hasStandby ? undefined : `file:${join(disk.folder, 'archive')}`,
  };
  const environment = { ...process.env, BEANPOST_TOKEN: randomUUID() };

  const lines: { name: string; proxy: Awaited<ReturnType<typeof startProxy>> }[] = [];
  async function lineTo(name: string, url: string) {
    const proxy = await startProxy(Number(new URL(url).port), cleanup.defer);
    lines.push({ name, proxy });
    return proxy;
  }

  const members: Member[] = [];
  for (const [name, roles] of Object.entries(setUp.members)) {
    const isBroker = roles.includes('broker');
    const url = isRemote && !isBroker ? `ws://127.0.0.1:${port}` : storeUrl;
    const provider = url.includes('://') ? (await lineTo(`${name} to broker`, url)).front(url) : url;
    const toDatabases = isBroker ? undefined : await lineTo(`${name} to databases`, databases.urls[0]);
    const settings = { ...shared, provider, databases: databases.urls.map((each) => toDatabases?.front(each)) };
    const member = new Member(name, roles, { program, settings, environment }, history.record);
    cleanup.defer(() => member.retire('kill'));
    members.push(member);
  }
  return { ...options, history, disk, databases, lines, members, clock: { offset: 0 } };
}

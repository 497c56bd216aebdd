import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { freePort, startServer, stopServer } from './servers.js';

export const HOW_TO_GET_RABBITMQ =
  'Install RabbitMQ 3.10 with "apt-get install rabbitmq-server", and 4 with "micromamba create -p .tools/rabbitmq ' +
  '-c conda-forge rabbitmq-server". Or list the folders that hold rabbitmq-server in RABBITMQ_BIN.';

/** The folders that hold `rabbitmq-server`. Debian's wrappers in /usr/sbin switch user, so they are passed over. */
export function installedRabbitMqs() {
  const usual = ['/usr/lib/rabbitmq/bin', fileURLToPath(new URL('../../.tools/rabbitmq/bin', import.meta.url))];
  const folders = process.env.RABBITMQ_BIN?.split(delimiter) ?? usual;
  return folders.filter((folder) => folder && existsSync(join(folder, 'rabbitmq-server')));
}

export interface ClusterOptions {
  nodes?: number;
  plugins?: string[];
  /** Further lines of rabbitmq.conf. */
  config?: string[];
}

export type RabbitCluster = Awaited<ReturnType<typeof startRabbitMq>>;

/** Starts a node or a cluster on loopback, in a temporary folder, with a name server of its own. */
export async function startRabbitMq(bin: string, { nodes: count = 1, plugins = [], config = [] }: ClusterOptions = {}) {
  const home = mkdtempSync(join(tmpdir(), 'beanpost-rabbitmq-'));
  const epmdPort = await freePort();
  const env = {
    ...process.env,
    PATH: `${bin}${delimiter}${process.env.PATH}`,
    HOME: home,
    LANG: 'C.UTF-8',
    ERL_CRASH_DUMP_SECONDS: '0',
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: String(epmdPort),
    ERL_AFLAGS: '-kernel inet_dist_use_interface {127,0,0,1}',
    RABBITMQ_CONF_ENV_FILE: join(home, 'absent.conf'),
    RABBITMQ_ADVANCED_CONFIG_FILE: join(home, 'absent.config'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
    // Idle schedulers would otherwise spin on the cores that the clients need.
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+sbwt none +sbwtdcpu none +sbwtdio none',
  };
  writeFileSync(join(home, 'plugins'), `[${plugins}].`);
  writeFileSync(join(home, '.erlang.cookie'), randomUUID(), { mode: 0o600 });
  const epmd = spawn('epmd', ['-address', '127.0.0.1', '-port', String(epmdPort)], { env, stdio: 'ignore' });
  const names = Array.from({ length: count }, (_, index) => `node${index + 1}@localhost`);
  const peers =
    count === 1 ? [] : names.map((name, index) => `cluster_formation.classic_config.nodes.${index + 1} = ${name}`);

  async function defineNode(name: string) {
    const folder = join(home, name);
    const [port, httpPort, distributionPort] = [await freePort(), await freePort(), await freePort()];
    const management = [
      `management.tcp.ip = 127.0.0.1`,
      `management.tcp.port = ${httpPort}`,
      'management_agent.disable_metrics_collector = true',
    ];
    const lines = [
      `listeners.tcp.1 = 127.0.0.1:${port}`,
      'distribution.listener.interface = 127.0.0.1',
      ...(plugins.includes('rabbitmq_management') ? management : []),
      ...peers,
      ...config,
    ];
    mkdirSync(folder);
    writeFileSync(join(folder, 'rabbitmq.conf'), `${lines.join('\n')}\n`);
    const nodeEnv = {
      ...env,
      RABBITMQ_NODENAME: name,
      RABBITMQ_DIST_PORT: String(distributionPort),
      RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
      RABBITMQ_MNESIA_BASE: join(folder, 'data'),
      RABBITMQ_LOG_BASE: join(folder, 'log'),
      RABBITMQ_PID_FILE: join(folder, 'pid'),
    };
    let script: ChildProcess | undefined;
    return {
      name,
      port,
      httpPort,
      url: `amqp://127.0.0.1:${port}`,
      async start() {
        script = await startServer(join(bin, 'rabbitmq-server'), [], /completed with/, { env: nodeEnv });
      },
      /** SIGKILL for a crash, SIGTERM for an orderly stop. */
      async kill(signal: NodeJS.Signals = 'SIGKILL') {
        if (!existsSync(nodeEnv.RABBITMQ_PID_FILE)) return;
        const pid = Number(readFileSync(nodeEnv.RABBITMQ_PID_FILE, 'utf8'));
        rmSync(nodeEnv.RABBITMQ_PID_FILE);
        process.kill(pid, signal);
        // The script that started the broker ends when the broker does, and signal 0 only waits for that.
        if (script) await stopServer(script, 0);
      },
      async ctl(...args: string[]) {
        return (await promisify(execFile)(join(bin, 'rabbitmqctl'), ['-n', name, ...args], { env })).stdout;
      },
    };
  }

  const nodes = await Promise.all(names.map(defineNode));
  const stop = async () => {
    await Promise.allSettled(nodes.map((node) => node.kill()));
    await stopServer(epmd, 'SIGKILL');
    rmSync(home, { recursive: true, force: true, maxRetries: 3 });
  };
  try {
    await Promise.all(nodes.map((node) => node.start()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { nodes, stop };
}

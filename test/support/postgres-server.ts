import { type ChildProcess, execFile, execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, startServer, stopServer } from './servers.js';

export const HOW_TO_GET_POSTGRES =
  'Install PostgreSQL 14 or later with "apt-get install postgresql", or set POSTGRES_BIN to the folder that holds initdb.';

const DEBIAN = '/usr/lib/postgresql';

export function installedPostgres() {
  const usual = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, 'bin')) : [];
  const folders = process.env.POSTGRES_BIN === undefined ? usual : [process.env.POSTGRES_BIN];
  return folders.findLast((folder) => folder && existsSync(join(folder, 'initdb')));
}

/** PostgreSQL refuses to run as root. */
function unprivilegedUser() {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

export type PostgresServer = Awaited<ReturnType<typeof startPostgres>>;

/** Starts a server on loopback, in a temporary folder. `settings` are as in postgresql.conf. */
export async function startPostgres(bin: string, settings: Record<string, string | number> = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'beanpost-postgres-'));
  const user = unprivilegedUser();
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { ...process.env, LC_ALL: 'C' } };
  const init = ['-D', folder, '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--no-sync'];
  await promisify(execFile)(join(bin, 'initdb'), init, options);
  const port = await freePort();
  const all = {
    listen_addresses: '127.0.0.1',
    port,
    unix_socket_directories: '',
    max_connections: 300,
    max_prepared_transactions: 200,
    ...settings,
  };
  const args = ['-D', folder, ...Object.entries(all).flatMap(([name, value]) => ['-c', `${name}=${value}`])];
  let child: ChildProcess;
  const server = {
    port,
    url: (database = 'postgres') => `postgres://postgres@127.0.0.1:${port}/${database}`,
    async start() {
      child = await startServer(join(bin, 'postgres'), args, /ready to accept connections/, options);
    },
    /** SIGQUIT is a crash, with recovery at the next start; SIGINT is an orderly stop. */
    kill: (signal: NodeJS.Signals = 'SIGQUIT') => stopServer(child, signal),
    async stop() {
      await server.kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
  await server.start();
  return server;
}

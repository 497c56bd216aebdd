import { freePort, startServer, stopServer } from '../support/servers.js';

/** A Redis that syncs every write before it answers, as beanpost does. */
export async function startRedis(folder: string) {
  const port = await freePort();
  const settings = { bind: '127.0.0.1', port, dir: folder, save: '', appendonly: 'yes', appendfsync: 'always' };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const server = await startServer('redis-server', args, /Ready to accept connections/).catch((cause) => {
    throw new Error('BullMQ needs redis-server on the PATH: apt-get install redis-server, or brew install redis.', {
      cause,
    });
  });
  return { address: `redis://127.0.0.1:${port}`, stop: () => stopServer(server) };
}

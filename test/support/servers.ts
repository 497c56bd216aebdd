import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** Below the range from which the system gives ports to `listen(0)` and to outgoing connections. */
const [FIRST_PORT, LAST_PORT] = [20_000, 32_000];

/**
 * A port that stays free for the caller, also while its server restarts. The UDP port of the same number is held until
 * this process ends, which keeps every other caller away.
 */
export async function freePort(): Promise<number> {
  for (let triesLeft = 100; ; triesLeft--) {
    const port = randomInt(FIRST_PORT, LAST_PORT);
    const reservation = createSocket('udp4').unref();
    try {
      await once(reservation.bind(port, '127.0.0.1'), 'listening');
      const server = createServer().listen(port, '127.0.0.1');
      await once(server, 'listening');
      await new Promise((resolve) => server.close(resolve));
      return port;
    } catch (error) {
      reservation.close();
      if (triesLeft === 0) throw error;
    }
  }
}

/** Starts a server, and resolves once it has printed `ready`. */
export function startServer(command: string, args: string[], ready: RegExp, options: SpawnOptions = {}) {
  const child = spawn(command, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  return new Promise<ChildProcess>((resolve, reject) => {
    const read = (chunk: Buffer) => {
      output = (output + chunk).slice(-4000);
      if (ready.test(output)) resolve(child);
    };
    child.stdout?.on('data', read);
    child.stderr?.on('data', read);
    child.on('error', reject);
    child.on('exit', (code) => reject(new Error(`${command} exited with ${code}:\n${output}`)));
  });
}

export async function stopServer(child: ChildProcess, signal: NodeJS.Signals | 0 = 'SIGTERM') {
  if (child.exitCode !== null || child.signalCode !== null) return;
  const exited = once(child, 'exit');
  child.kill(signal);
  await exited;
}

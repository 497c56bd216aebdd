import { type ChildProcess, fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';

// Stands in for a process manager, and for a visitor to the site. Both processes read one token.
process.env.BEANPOST_TOKEN ||= randomBytes(16).toString('hex');

function start(file: string, env: object = {}): ChildProcess {
  const child = fork(new URL(file, import.meta.url), { env: { ...process.env, ...env } });
  return child.on('exit', (code) => code === 0 || process.exit(1));
}

async function stop(child: ChildProcess): Promise<void> {
  child.disconnect();
  await once(child, 'exit');
}

const web = start('web.ts');
const [{ site, broker }] = (await once(web, 'message')) as [{ site: string; broker: string }];
console.log(`web: serving its broker at ${broker}`);

async function post(path: string, body: object): Promise<void> {
  const response = await fetch(site + path, {
    method: 'POST',
    body: JSON.stringify(body),
    headers: { connection: 'close' },
  });
  console.log(`POST ${path} ${JSON.stringify(body)}: ${response.status} ${await response.text()}`);
}

// No worker runs yet, so this waits on disk.
await post('/signups', { email: 'first@example.com' });
await post('/signups', { email: 'not an address' });

const worker = start('worker.ts', { BEANPOST_URL: broker });
await once(worker, 'message');
await post('/quotes', { seats: 3 });
await post('/quotes', { seats: 500 });

await stop(worker);
await stop(web);
console.log('stopped');

import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pino } from 'pino';
import { createApp } from '../app/app.js';
import { type AppOptions, appOptions, blueprintOf } from '../app/app-options.js';
import { defaultUrl, directoryOf } from '../app/provider-url.js';
import type { Destination } from '../core/destination.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import { parseOptions } from '../core/options.js';
import { STORE_FILE } from '../provider/store-file.js';
import type { Answer, Call, Transport } from './transport.js';

/** An app with the same destinations and no beans, which is asked in the same way as a running one. */
export async function inThisProcess(options: AppOptions): Promise<Transport> {
  const { provider = defaultUrl() } = options;
  const url = typeof provider === 'string' ? provider.trim() : '';
  assertOpenable(url);
  const token = randomBytes(16).toString('hex');
  const app = createApp({
    // A standby would wait for the store's owner to end.
    provider: url ? url.replace(/(?<=^postgres.*[?&])standby=[^&]*/i, 'standby=false') : provider,
    destinations: destinationsOf(options),
    http: { token },
    logger: pino({ level: 'error' }, pino.destination(2)),
  });
  await app.start().catch((cause: unknown) => {
    if (!hasCode(cause, 'STORE_LOCKED')) throw cause;
    const message =
      'The store is in use by another command, or by an app that was not found. Give that app http: { port: 7070 }, or pass its --url.';
    throw new BeanpostError('STORE_LOCKED', message, { cause });
  });
  // A request stops following its signal once it has been collected.
  const requests: Request[] = [];
  const send = async ({ method, path, headers, body, signal }: Call): Promise<Answer> => {
    const request = new Request(`http://beanpost/${path}`, {
      method,
      headers: { ...headers, authorization: `Bearer ${token}` },
      body,
      duplex: 'half',
      signal: method === 'GET' ? undefined : signal,
    });
    if (method !== 'GET') requests.push(request);
    const response = await app.http.fetch(request);
    const type = response.headers.get('content-type') ?? '';
    return { status: response.status, type, body: response.body ?? Readable.from([]) };
  };
  return { name: 'The store', send, close: async () => void (await app.stop()) };
}

/** Opening a directory with no store would make one, and a slip in a path would look like an empty queue. */
function assertOpenable(url: string): void {
  const directory = directoryOf(url);
  if (directory ? existsSync(join(directory, STORE_FILE)) : !/^memory:/i.test(url)) return;
  const fault = directory ? `there is no store in ${directory}` : 'a store in memory cannot be opened';
  throw new BeanpostError('NOT_RUNNING', `No running app was found, and ${fault}. Pass --url, --provider or --app.`);
}

function destinationsOf(options: AppOptions): Destination[] {
  const { destinations, beans, bridges } = blueprintOf(parseOptions('createApp()', appOptions, options));
  const used = [...beans, ...bridges.flatMap(({ from, to }) => [from, to])].flatMap((user) =>
    user.provider === user.destination.provider ? user.destination : [],
  );
  return [...destinations, ...used] as unknown as Destination[];
}

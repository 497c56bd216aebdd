import { type App, queue } from 'beanpost';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';

export const openStore = (folder: string) => startApp({ provider: `file:${folder}` });

/** The folder of a new store that holds these bodies, by queue. */
export async function storeWith(queues: Record<string, string[]>) {
  const folder = tempFolder();
  const app = await openStore(folder);
  for (const [name, bodies] of Object.entries(queues)) for (const body of bodies) await app.send(queue(name), body);
  await app.stop();
  return folder;
}

export async function messagesOf(app: App, name: string) {
  return (await app.admin.browse(queue(name), { limit: 100_000 })).messages;
}

export async function bodiesOf(app: App, name: string) {
  return (await messagesOf(app, name)).map(({ body }) => body);
}

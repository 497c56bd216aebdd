import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** What a running app leaves in a file, for the CLI to find it by. */
export interface Contact {
  readonly url: string;
  readonly pid: number;
  readonly provider: string | undefined;
  readonly tokenFile: string | undefined;
}

export interface Home {
  readonly directory: string;
  /** Stands for the provider's URL, since apps on different brokers can share a directory. */
  readonly provider: string | undefined;
}

export async function leaveContact(home: string, contact: Contact): Promise<void> {
  await mkdir(home, { recursive: true, mode: 0o700 });
  await writeFile(contactFileIn(home), JSON.stringify(contact), { mode: 0o600 });
}

/** Another process of the same app may have replaced it. */
export async function removeContact(home: string, url: string): Promise<void> {
  if ((await findContact(home))?.url === url) await rm(contactFileIn(home), { force: true });
}

/** `undefined` unless a process with its id is alive. Another program may have its port otherwise. */
export async function findContact(home: string): Promise<Contact | undefined> {
  try {
    const contact = JSON.parse(await readFile(contactFileIn(home), 'utf8')) as Contact;
    return URL.canParse(contact.url) && contact.pid > 0 && process.kill(contact.pid, 0) ? contact : undefined;
  } catch {
    return undefined;
  }
}

function contactFileIn(home: string): string {
  return join(home, 'running.json');
}

import { mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** What a running app leaves in a file, for the CLI to find it by. */
export interface Contact {
  readonly url: string;
  readonly pid: number;
  readonly provider: string | undefined;
  readonly tokenFile: string | undefined;
  readonly servesBroker?: boolean | undefined;
  /** In PEM, if it has TLS. */
  readonly certificate?: string | undefined;
}

export interface Home {
  readonly directory: string;
  /** Stands for the provider's URL, since apps on different brokers can share a directory. */
  readonly provider: string | undefined;
}

export async function leaveContact(directory: string, contact: Contact): Promise<void> {
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await writeFile(contactFileOf({ directory, provider: contact.provider }), JSON.stringify(contact), { mode: 0o600 });
}

/** Another process of the same app may have replaced it. */
export async function removeContact(home: Home, url: string): Promise<void> {
  if ((await contactOf(home))?.url === url) await rm(contactFileOf(home), { force: true });
}

export function contactOf(home: Home): Promise<Contact | undefined> {
  return readContact(contactFileOf(home));
}

export async function contactsIn(directory: string): Promise<Contact[]> {
  const names = (await readdir(directory).catch(() => [])).filter((name) => /^running\..*json$/.test(name));
  return (await Promise.all(names.map((name) => readContact(join(directory, name))))).flatMap((each) => each ?? []);
}

/** `undefined` unless a process with its id is alive. Another program may have its port otherwise. */
async function readContact(file: string): Promise<Contact | undefined> {
  try {
    const contact = JSON.parse(await readFile(file, 'utf8')) as Contact;
    return URL.canParse(contact.url) && contact.pid > 0 && process.kill(contact.pid, 0) ? contact : undefined;
  } catch {
    return undefined;
  }
}

/** One for each provider, since a broker's server and its workers can share a directory. */
function contactFileOf({ directory, provider = 'other' }: Home): string {
  return join(directory, provider === 'file' ? 'running.json' : `running.${provider}.json`);
}

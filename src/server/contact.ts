import { randomBytes } from 'node:crypto';
import { link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import { isToken, TOKEN_RULE } from './http-options.js';

/* The files by which the CLI finds a running app, and gets in. */

const contactSchema = z.object({
  url: z.string(),
  pid: z.int().positive(),
  provider: z.string().optional(),
  tokenFile: z.string().optional(),
});

export type Contact = z.infer<typeof contactSchema>;

export interface Home {
  readonly directory: string;
  /** Stands for the provider's URL, since apps on different brokers can share a directory. */
  readonly provider: string | undefined;
}

const OWNER_ONLY = 0o600;

export function tokenFileIn(home: string): string {
  return join(home, 'token');
}

export async function readToken(file: string): Promise<string> {
  const token = (await readFile(file, 'utf8')).trim();
  if (isToken(token)) return token;
  throw invalidOption(`The token in ${file}`, `it must be ${TOKEN_RULE}. Delete the file to have a new one made`);
}

/** The file appears whole, so that processes which start together all read the same token. */
export async function ensureToken(file: string): Promise<string> {
  const existing = await readToken(file).catch(unless('ENOENT'));
  if (existing) return existing;
  const draft = `${file}.${randomBytes(6).toString('hex')}`;
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeFile(draft, `${randomBytes(32).toString('hex')}\n`, { mode: OWNER_ONLY, flush: true });
    await link(draft, file).catch(unless('EEXIST'));
    await rm(draft);
  } catch (error) {
    throw invalidOption(
      'createApp()',
      `no token could be made (${describeError(error).message}); set "http.token" or BEANPOST_TOKEN`,
    );
  }
  return readToken(file);
}

export async function leaveContact(home: string, contact: Contact): Promise<void> {
  await mkdir(home, { recursive: true, mode: 0o700 });
  await writeFile(contactFileIn(home), JSON.stringify(contact), { mode: OWNER_ONLY });
}

/** Another process of the same app may have replaced it. */
export async function removeContact(home: string, url: string): Promise<void> {
  if ((await findContact(home))?.url === url) await rm(contactFileIn(home), { force: true });
}

/** `undefined` unless the process that left it is alive. Another program may have its port otherwise. */
export async function findContact(home: string): Promise<Contact | undefined> {
  try {
    const contact = contactSchema.parse(JSON.parse(await readFile(contactFileIn(home), 'utf8')));
    process.kill(contact.pid, 0);
    return contact;
  } catch {
    return undefined;
  }
}

function contactFileIn(home: string): string {
  return join(home, 'running.json');
}

function unless(code: string): (error: NodeJS.ErrnoException) => undefined {
  return (error) => {
    if (error.code !== code) throw error;
    return undefined;
  };
}

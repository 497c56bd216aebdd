import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { isToken, TOKEN_RULE } from '../core/token.js';

export function tokenFileIn(home: string): string {
  return join(home, 'token');
}

export function tokenInEnvironment(): string | undefined {
  const token = process.env.BEANPOST_TOKEN?.trim() || undefined;
  if (token === undefined || isToken(token)) return token;
  throw new BeanpostError('INVALID_OPTION', `BEANPOST_TOKEN must be ${TOKEN_RULE}.`);
}

export async function readToken(file: string): Promise<string> {
  const text = await readFile(file, 'utf8').catch((cause: unknown) => {
    const message = `The token file ${file} cannot be read (${describeError(cause).code}). Name another, or set BEANPOST_TOKEN.`;
    throw new BeanpostError('INVALID_OPTION', message, { cause });
  });
  const token = text.trim();
  if (isToken(token)) return token;
  const message = `The token in ${file} must be ${TOKEN_RULE}. An app makes a new one if its file is missing.`;
  throw new BeanpostError('INVALID_OPTION', message);
}

export async function ensureToken(file: string): Promise<string> {
  if (!existsSync(file)) {
    await makeToken(file).catch((cause: unknown) => {
      const message = `No token could be made in ${file} (${describeError(cause).code}). Set "http.token" or BEANPOST_TOKEN.`;
      throw new BeanpostError('INVALID_OPTION', message, { cause });
    });
  }
  return readToken(file);
}

/** The file appears whole, so that processes which start together all read the same token. */
async function makeToken(file: string): Promise<void> {
  const draft = `${file}.${randomBytes(6).toString('hex')}`;
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  try {
    await writeFile(draft, `${randomBytes(32).toString('hex')}\n`, { mode: 0o600, flush: true });
    await link(draft, file);
  } catch (error) {
    if (describeError(error).code !== 'EEXIST') throw error;
  } finally {
    await rm(draft, { force: true });
  }
}

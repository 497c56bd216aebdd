import { isUtf8 } from 'node:buffer';
import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, open, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { Selection } from '../admin/selection.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import { STORE_FILE } from '../provider/store-file.js';
import { type ApiClient, destinationPath } from './api-client.js';
import { messages, size, withProgress } from './output.js';

/** `-` is standard input. */
export async function openInput(path: string): Promise<Readable> {
  if (path === '-') return process.stdin;
  try {
    const file = await open(path);
    if ((await file.stat()).isDirectory()) throw new Error('it is a directory');
    return file.createReadStream();
  } catch (error) {
    throw invalidOption(path, `it cannot be read (${describeError(error).message})`);
  }
}

/** A body as the API takes it. The decoder drops the byte order mark that some editors write. */
export async function readBody(path: string): Promise<{ text: string } | { base64: string }> {
  const bytes = await buffer(await openInput(path));
  return isUtf8(bytes) ? { text: new TextDecoder().decode(bytes) } : { base64: bytes.toString('base64') };
}

/** Resolves to how many. With no file, the lines go to standard output. */
export async function exportTo(
  api: ApiClient,
  name: string,
  file: string | undefined,
  selection: Selection,
): Promise<number> {
  if (file !== undefined && existsSync(file))
    throw invalidOption(file, 'it exists already; delete it, or choose another name');
  const lines = await api.download('GET', destinationPath(name, 'export'), { ...selection });
  let count = 0;
  await save(lines, file, (chunk) => {
    for (let at = chunk.indexOf('\n'); at >= 0; at = chunk.indexOf('\n', at + 1)) count++;
    return `Exported ${messages(count)}`;
  });
  return count;
}

/** Resolves to its size. */
export async function backUpTo(api: ApiClient, directory: string): Promise<number> {
  await mkdir(directory, { recursive: true, mode: 0o700 });
  if ((await readdir(directory)).length > 0) throw invalidOption(directory, 'it is not empty; name a new directory');
  let bytes = 0;
  await save(await api.download('POST', 'backup'), join(directory, STORE_FILE), (chunk) => {
    bytes += chunk.length;
    return `Copied ${size(bytes)}`;
  });
  return bytes;
}

/** The file gets its name only once it is whole. */
function save(source: Readable, file: string | undefined, tally: (chunk: Buffer) => string): Promise<void> {
  return withProgress(async (show) => {
    async function* counted(): AsyncGenerator<Buffer, void> {
      try {
        for await (const chunk of source) {
          show(tally(chunk));
          yield chunk;
        }
      } catch (cause) {
        throw cause instanceof BeanpostError
          ? cause
          : new BeanpostError('CONNECTION_FAILED', 'The app broke off before the end.', { cause });
      }
    }
    if (file === undefined) return pipeline(counted, process.stdout, { end: false });
    const partial = `${file}.partial`;
    try {
      await pipeline(counted, createWriteStream(partial, { mode: 0o600, flush: true }));
      await rename(partial, file);
    } finally {
      await rm(partial, { force: true });
    }
  });
}

import { isUtf8 } from 'node:buffer';
import { open } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { describeError } from '../core/failure.js';
import { badUsage } from './faults.js';

/** `-` is standard input. */
export async function openInput(path: string, signal: AbortSignal): Promise<Readable> {
  if (path === '-') {
    // A terminal or a pipe may never end.
    signal.addEventListener('abort', () => process.stdin.on('error', () => {}).destroy(signal.reason));
    return process.stdin;
  }
  try {
    const file = await open(path);
    if ((await file.stat()).isDirectory()) throw new Error('it is a directory');
    return file.createReadStream();
  } catch (error) {
    const { code, message } = describeError(error);
    throw badUsage(`${path} cannot be read (${code === 'ENOENT' ? 'there is no such file' : (code ?? message)}).`);
  }
}

/** A body as the API takes it. Text loses the byte order mark that some editors write, unless `asBytes` is set. */
export async function readBody(
  path: string,
  signal: AbortSignal,
  asBytes: boolean = false,
): Promise<{ text: string } | { base64: string }> {
  const bytes = await buffer(await openInput(path, signal));
  const isText = !asBytes && isUtf8(bytes) && !bytes.includes(0);
  return isText ? { text: new TextDecoder().decode(bytes) } : { base64: bytes.toString('base64') };
}

import { createReadStream, createWriteStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { systemClock } from '../core/clock.js';
import { DestinationDefinition } from '../core/destination.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { Outgoing } from '../provider/provider.js';
import { fromLine } from './records.js';
import { COMMIT_LIMIT, type LongWork } from './take-out.js';
import type { Found } from './target.js';

export type ImportSource = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

const MiB = 1024 * 1024;
const LARGEST_FILE = 16 * 1024 * MiB;
/** Room for the largest body in base64, and within what a string can hold. */
const LONGEST_LINE = 400 * MiB;
/** A file with no more than this is stored in one commit. A longer one goes in small ones, which hold up no bean. */
const MOST_AT_ONCE = 10_000;
const BATCH = 1_000;
const COMMIT_BYTES = 64 * MiB;
const NEWLINE = 10;

interface Batch {
  readonly sends: Outgoing[];
  readonly firstLine: number;
  bytes: number;
}

/** Every line is checked before any is stored, so the source is kept in a temporary file for a second reading. */
export async function importLines(
  found: Found,
  source: ImportSource,
  fromLineNumber: number,
  work: LongWork,
): Promise<number> {
  const folder = await mkdtemp(join(tmpdir(), 'beanpost-import-'));
  const file = join(folder, 'lines');
  let count = 0;
  try {
    await keep(source, file, work.signal);
    let total = 0;
    for await (const { sends } of batchesIn(file, found, fromLineNumber, BATCH)) {
      work.signal?.throwIfAborted();
      total += sends.length;
    }
    const size = total <= MOST_AT_ONCE ? MOST_AT_ONCE : BATCH;
    // From here on the signal is ignored, since stopping would leave the file half applied.
    for await (const { sends, firstLine } of batchesIn(file, found, fromLineNumber, size)) {
      await store(found, sends, firstLine, count);
      count += sends.length;
      work.onProgress?.(count);
    }
    return count;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function keep(source: ImportSource, file: string, signal: AbortSignal | undefined): Promise<void> {
  try {
    await pipeline(source, withinLimits, createWriteStream(file), { signal });
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  }
}

async function store({ link }: Found, sends: readonly Outgoing[], firstLine: number, before: number): Promise<void> {
  try {
    await link.provider.commit(sends, [], systemClock.elapsed() + COMMIT_LIMIT);
  } catch (cause) {
    if (!(cause instanceof BeanpostError)) throw cause;
    const stored = before === 0 ? 'No message' : `The ${before} messages before line ${firstLine}`;
    const isCertain = link.provider.capabilities.atomicCommit && cause.code !== 'OUTCOME_UNKNOWN';
    const doubt = isCertain ? '' : ' Some of the next ones may be there too.';
    const onward = before === 0 ? ' was imported.' : ` were imported. Go on with "fromLine": ${firstLine}.`;
    throw new BeanpostError(cause.code, `${cause.message} ${stored}${onward}${doubt}`, { cause });
  }
}

async function* withinLimits(chunks: ImportSource): AsyncGenerator<Uint8Array, void> {
  let size = 0;
  let lineLength = 0;
  for await (const chunk of chunks) {
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    const lastBreak = bytes.lastIndexOf(NEWLINE);
    size += bytes.length;
    lineLength = lastBreak < 0 ? lineLength + bytes.length : bytes.length - lastBreak;
    if (size > LARGEST_FILE || lineLength > LONGEST_LINE) {
      const message = 'An import may have 16 GiB, in lines of up to 400 MiB. Split it. Nothing was imported.';
      throw new BeanpostError('MESSAGE_TOO_LARGE', message);
    }
    yield bytes;
  }
}

async function* batchesIn(
  file: string,
  found: Found,
  fromLineNumber: number,
  size: number,
): AsyncGenerator<Batch, void> {
  const toSend = converterFor(found);
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let batch: Batch | undefined;
  let number = 0;
  for await (const lines of linesIn(file)) {
    for (const bytes of lines) {
      if (++number < fromLineNumber) continue;
      try {
        // Line by line, so that text in another encoding is refused with its line's number.
        const line = decoder.decode(bytes).trim();
        if (line === '') continue;
        batch ??= { sends: [], firstLine: number, bytes: 0 };
        batch.sends.push(toSend(line));
        batch.bytes += bytes.length;
      } catch (cause) {
        throw badLine(number, cause);
      }
      if (batch.sends.length < size && batch.bytes < COMMIT_BYTES) continue;
      yield batch;
      batch = undefined;
    }
  }
  if (batch) yield batch;
}

/** The lines that end in each chunk. `readline` would read a thousand lines ahead, however long they are. */
async function* linesIn(file: string): AsyncGenerator<Buffer[], void> {
  let begun: Buffer[] = [];
  for await (const chunk of createReadStream(file) as AsyncIterable<Buffer>) {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const rest = chunk.subarray(start, end);
      lines.push(start === 0 ? Buffer.concat([...begun, rest]) : rest);
      begun = [];
      start = end + 1;
    }
    begun.push(chunk.subarray(start));
    yield lines;
  }
  yield [Buffer.concat(begun)];
}

function converterFor({ link, name, kind, definition, clearance }: Found): (line: string) => Outgoing {
  const destination = definition ?? new DestinationDefinition(kind === 'topic' ? kind : 'queue', name);
  const isSubscription = kind === 'subscription';
  const to = isSubscription ? ({ kind: 'queue', name } as const) : destination.spec;
  return (line) => {
    const { envelope, due } = fromLine(line, destination, systemClock.now());
    const outgoing: Outgoing = { to, role: isSubscription ? 'move' : 'forward', envelope, due, deduplicate: false };
    clearance?.checkSend(outgoing);
    link.provider.check?.([outgoing]);
    return outgoing;
  };
}

function badLine(number: number, cause: unknown): BeanpostError {
  const { message, code } = describeError(cause);
  const isEncoding = code === 'ERR_ENCODING_INVALID_ENCODED_DATA';
  const syntax = isEncoding
    ? 'it is not UTF-8. Save the file as UTF-8.'
    : `it is not one whole JSON object (${message}).`;
  const fault = cause instanceof BeanpostError ? message : syntax;
  const kept = cause instanceof BeanpostError && cause.code !== 'INVALID_OPTION' ? cause.code : 'INVALID_BODY';
  return new BeanpostError(kept, `Line ${number}: ${fault} Nothing was imported.`, { cause });
}

import { open, rename, rm } from 'node:fs/promises';
import { pipeline } from 'node:stream/promises';
import { describeError } from '../core/failure.js';
import { badUsage } from './faults.js';
import { withProgress } from './terminal.js';

/** `-` is standard output. A file gets its name only once it is whole. `tally` sees each chunk, and gives the progress. */
export function save(
  source: AsyncIterable<Uint8Array>,
  file: string,
  signal: AbortSignal,
  tally: (chunk: Uint8Array) => string,
): Promise<void> {
  return withProgress(async (show) => {
    async function* counted(): AsyncGenerator<Uint8Array, void> {
      for await (const chunk of source) {
        signal.throwIfAborted();
        const progress = tally(chunk);
        // It would run into the lines on the same terminal.
        if (file !== '-' || !process.stdout.isTTY) show(progress);
        yield chunk;
      }
    }
    if (file === '-') return pipeline(counted, process.stdout, { end: false });
    const partial = `${file}.partial`;
    const output = await open(partial, 'w', 0o600).catch((error: unknown) => {
      throw badUsage(`${file} cannot be written (${describeError(error).code}). Choose another place.`);
    });
    try {
      await pipeline(counted, output.createWriteStream({ flush: true }));
      await rename(partial, file);
    } finally {
      await rm(partial, { force: true });
    }
  });
}

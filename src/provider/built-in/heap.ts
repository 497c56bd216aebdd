import { getHeapStatistics } from 'node:v8';
import { resourceLimits } from 'node:worker_threads';
import { LIMITS } from '../../core/limits.js';

const MiB = 1024 * 1024;

/** V8's own figure includes the young generation, where nothing stays, and which can be most of a small heap. */
function oldGenerationLimit(): number {
  const flags = `${process.env.NODE_OPTIONS ?? ''} ${process.execArgv.join(' ')}`;
  const given = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=(\d+)/g)].at(-1)?.[1];
  const stated = Number(given) || resourceLimits.maxOldGenerationSizeMb || Number.POSITIVE_INFINITY;
  return Math.min(stated * MiB, getHeapStatistics().heap_size_limit);
}

/** The bytes that lasting objects can take. */
export const HEAP: number = oldGenerationLimit();

/** The bodies that one read of the store brings into memory. */
export const READ_BYTES: number = Math.min(16 * MiB, HEAP / 32);

/**
 * The messages of one read. The index does not know the size of their properties, so this allows for the largest. With
 * more than 1,024, bodies live long enough to reach the old generation, and a drain triples the process's memory.
 */
export const READ_MESSAGES: number = Math.min(1024, Math.ceil(HEAP / 16 / LIMITS.propertiesSize));

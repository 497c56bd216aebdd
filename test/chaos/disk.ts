import { spawnSync } from 'node:child_process';
import { chmodSync, mkdtempSync, readdirSync, rmSync, statSync } from 'node:fs';
import { appendFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Cleanup } from './cleanup.js';

const MiB = 1024 * 1024;

export type Disk = ReturnType<typeof makeDisk>;

/** A folder for stores and tables. A small one is a file system that really fills, if we may mount one: root on Linux. */
export function makeDisk(isSmall: boolean, { defer }: Cleanup) {
  const folder = mkdtempSync(join(tmpdir(), 'beanpost-disk-'));
  defer(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  const canFill =
    isSmall && spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${160 * MiB}`, 'tmpfs', folder]).status === 0;
  if (canFill) defer(() => spawnSync('umount', ['--lazy', folder]));
  chmodSync(folder, 0o755); // PostgreSQL may run as another user.
  const ballast = join(folder, 'ballast');

  return {
    folder,
    canFill,
    /** Takes every free block. */
    async fill() {
      try {
        for (const chunk = new Uint8Array(8 * MiB); canFill; ) await appendFile(ballast, chunk);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
      }
    },
    free: () => rm(ballast),
    sizeOf(name: string) {
      const sizes = readdirSync(join(folder, name)).map((file) => statSync(join(folder, name, file)).size);
      return sizes.reduce((sum, size) => sum + size, 0);
    },
  };
}

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Removed when the test ends, after whatever was started in it. */
export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'beanpost-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

import { copyFileSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import type { Cleanup } from './cleanup.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The workload with the built package, which then starts in a third of the time. A campaign starts it hundreds of times. */
export async function bundleProgram({ defer }: Cleanup) {
  const folder = mkdtempSync(join(tmpdir(), 'beanpost-program-'));
  defer(() => rmSync(folder, { recursive: true }));
  // For what beanpost finds as it runs, such as the store's worker.
  copyFileSync(join(ROOT, 'package.json'), join(folder, 'package.json'));
  for (const name of ['dist', 'node_modules']) symlinkSync(join(ROOT, name), join(folder, name));
  await build({
    entryPoints: [join(ROOT, 'test/chaos/programs/member.js')],
    outdir: folder,
    bundle: true,
    splitting: true,
    platform: 'node',
    format: 'esm',
    external: ['pg-native'],
    banner: { js: "import * as modules from 'node:module'; const require = modules.createRequire(import.meta.url);" },
  });
  return join(folder, 'member.js');
}

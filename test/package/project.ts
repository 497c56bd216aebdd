import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tempFolder } from '../support/folders.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const tsc = join(root, 'node_modules/typescript/bin/tsc');
export const tsx = join(root, 'node_modules/tsx/dist/cli.mjs');

/** Runs Node, and resolves to what it printed. A failure carries that too, since tsc reports on standard output. */
export function node(cwd: string, args: string[], env: Record<string, string> = {}): Promise<string> {
  const { BEANPOST_URL: _, ...inherited } = process.env;
  return new Promise((resolve, reject) => {
    execFile(process.execPath, args, { cwd, env: { ...inherited, ...env }, timeout: 50_000 }, (error, output) =>
      error ? reject(new Error(`${error.message}\n${output}`)) : resolve(output.trim()),
    );
  });
}

/** A user's project with the built package installed, holding some of the fixtures. It compiles to `out`. */
export function project(fixtures: string[], options: object = {}): string {
  const folder = tempFolder();
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(root, join(folder, 'node_modules/beanpost'), 'junction');
  for (const name of ['zod', 'inversify', '@types']) {
    symlinkSync(join(root, 'node_modules', name), join(folder, 'node_modules', name), 'junction');
  }
  for (const name of fixtures) copyFileSync(join(root, 'test/package/fixtures', name), join(folder, name));
  const compilerOptions = {
    target: 'es2022',
    module: 'nodenext',
    types: ['node'],
    strict: true,
    skipLibCheck: true,
    outDir: 'out',
    ...options,
  };
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ type: 'module' }));
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: fixtures }));
  return folder;
}

/** Runs Node, and resolves to the URLs of the modules that it imported. */
export async function loadedBy(cwd: string, args: string[]): Promise<string[]> {
  const list = join(tempFolder(), 'loaded');
  const asUrl = (code: string) => `data:text/javascript,${encodeURIComponent(code)}`;
  const hooks = asUrl(`
    import { appendFileSync } from 'node:fs';
    export function load(url, context, next) {
      appendFileSync(${JSON.stringify(list)}, url + '\\n');
      return next(url, context);
    }`);
  await node(cwd, ['--import', asUrl(`import { register } from 'node:module'; register("${hooks}");`), ...args]);
  return readFileSync(list, 'utf8').trim().split('\n');
}

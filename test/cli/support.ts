import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { AppOptions } from 'beanpost';
import { onTestFinished } from 'vitest';
import { root } from '../package/project.js';
import { serve } from '../server/support.js';
import { tempFolder } from '../support/folders.js';

export const bin = join(root, 'dist/cli/main.js');

const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('BEANPOST_')));

/** The command, as it is run in a directory. Text is split at spaces, and a list is passed as it is. */
export function commandIn(cwd: string, env: Record<string, string> = {}) {
  const start = (...parts: (string | string[])[]) => {
    const args = parts.flatMap((part) => (typeof part === 'string' ? part.split(' ') : part));
    const child = spawn(process.execPath, [bin, ...args], { cwd, env: { ...inherited, ...env } });
    const seen = { out: '', err: '' };
    child.stdout.setEncoding('utf8').on('data', (text) => {
      seen.out += text;
    });
    child.stderr.setEncoding('utf8').on('data', (text) => {
      seen.err += text;
    });
    const ended = once(child, 'close').then(([code, signal]) => ({ code: code ?? signal, ...seen }));
    onTestFinished(async () => {
      child.kill('SIGKILL');
      await ended;
    });
    return { child, seen, ended };
  };
  const run = (...parts: (string | string[])[]) => start(...parts).ended;
  /** What it printed, if it succeeds. */
  const say = async (...parts: (string | string[])[]) => {
    const { code, out, err } = await run(...parts);
    if (code !== 0) throw new Error(`exit code ${code}: ${err}`);
    return out;
  };
  const json = async (...parts: (string | string[])[]) => JSON.parse(await say(...parts, '--json'));
  return { start, run, say, json };
}

/** An app on the default store of a new directory, with a token that it has made, and the command there. */
export async function appAndCommand(options: AppOptions = {}, cwd = tempFolder()) {
  const provider = `file:${join(cwd, '.beanpost')}`;
  return { ...(await serve({ provider, http: { port: 0 }, ...options })), provider, cwd, cli: commandIn(cwd) };
}

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

/** Runs one of `programs/` on the store in `folder`, until it dies or the test ends. */
export function runProgram(name: string, folder: string, settings: object = {}, execArgv: string[] = []) {
  const path = fileURLToPath(new URL(`programs/${name}.js`, import.meta.url));
  const child = fork(path, [JSON.stringify({ folder, ...settings })], { execArgv });
  /** The signal that ended it, or its exit code. */
  const ended = once(child, 'close').then(([code, signal]) => String(signal ?? code));
  const kill = () => {
    child.kill('SIGKILL');
    return ended;
  };
  onTestFinished(async () => void (await kill()));
  /** The first thing it reports, or how it ended if it reports nothing. */
  const outcome = Promise.race([once(child, 'message').then(([message]) => message as unknown), ended]);
  return { child, ended, outcome, kill };
}

/** What the programs that ran in `folder` have noted, oldest first. */
export function notesIn(folder: string): string[] {
  const file = join(folder, 'notes');
  return existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
}

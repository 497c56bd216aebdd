import { createInterface } from 'node:readline';
import { BeanpostError } from '../core/errors.js';
import { inertText } from '../core/inert-text.js';
import { badUsage } from './faults.js';

const REDRAW_EVERY = 100;
const LOG_EVERY = 5_000;

/** Shows progress on standard error: in place on a terminal, and elsewhere as a line every few seconds. */
export async function withProgress<T>(work: (show: (text: string) => void) => Promise<T>): Promise<T> {
  const { stderr } = process;
  const start = performance.now();
  let last = start;
  try {
    return await work((text) => {
      if (performance.now() - last < (stderr.isTTY ? REDRAW_EVERY : LOG_EVERY)) return;
      last = performance.now();
      stderr.write(stderr.isTTY ? `\r\x1b[K${text}…` : `${text}…\n`);
    });
  } finally {
    if (stderr.isTTY && last !== start) stderr.write('\r\x1b[K');
  }
}

export async function confirm(question: string): Promise<void> {
  if (!process.stdin.isTTY) throw badUsage(`${question}? Pass --yes to confirm, since there is no terminal to ask on.`);
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D close it with no answer.
  const answer = await new Promise<string>((resolve) =>
    terminal.on('close', () => resolve('')).question(`${inertText(question)}? [y/N] `, resolve),
  );
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new BeanpostError('STOPPED', 'Nothing was deleted.');
}

import { createInterface } from 'node:readline/promises';
import ms from 'ms';
import { BeanpostError } from '../core/errors.js';
import { invalidOption } from '../core/options.js';

export type Cell = string | number | undefined;

/** Text from messages must not steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]+/gu, ' ');
}

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

/** A column whose title ends in `>` is aligned to the right. One with nothing in it is left out. */
export function table(titles: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const texts = [titles.map((title) => title.replace(/>$/, '')), ...rows.map((row) => row.map(textOf))];
  const columns = titles.flatMap((title, index) => {
    const width = texts.reduce((most, row) => Math.max(most, row[index]?.length ?? 0), 0);
    return rows.some((row) => textOf(row[index])) ? { index, width, isRight: title.endsWith('>') } : [];
  });
  const lineOf = (row: readonly string[]): string =>
    columns
      .map(({ index, width, isRight }) => (row[index] ?? '')[isRight ? 'padStart' : 'padEnd'](width))
      .join('  ')
      .trimEnd();
  return texts.map(lineOf).join('\n');
}

function textOf(cell: Cell): string {
  return typeof cell === 'number' ? cell.toLocaleString('en-US', { maximumFractionDigits: 1 }) : printable(cell ?? '');
}

export function shorten(text: string | undefined, length: number): string | undefined {
  const plain = text?.replace(/\s+/g, ' ');
  return plain !== undefined && plain.length > length ? `${plain.slice(0, length - 1).toWellFormed()}…` : plain;
}

export function age(milliseconds: number | undefined): string | undefined {
  return milliseconds === undefined ? undefined : ms(Math.max(Math.round(milliseconds), 0));
}

export function size(bytes: number | undefined): string | undefined {
  if (bytes === undefined) return undefined;
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function messages(count: number): string {
  return `${count.toLocaleString('en-US')} ${count === 1 ? 'message' : 'messages'}`;
}

const LOG_EVERY = 5_000;

/** Shows progress on standard error: in place on a terminal, and elsewhere as a line every few seconds. */
export async function withProgress<T>(work: (show: (text: string) => void) => Promise<T>): Promise<T> {
  const { stderr } = process;
  let last = performance.now();
  try {
    return await work((text) => {
      if (performance.now() - last < (stderr.isTTY ? 100 : LOG_EVERY)) return;
      last = performance.now();
      stderr.write(stderr.isTTY ? `\r\x1b[K${text}…` : `${text}…\n`);
    });
  } finally {
    if (stderr.isTTY) stderr.write('\r\x1b[K');
  }
}

export async function confirm(question: string): Promise<void> {
  if (!process.stdin.isTTY)
    throw invalidOption(question, 'pass --yes to confirm, since there is no terminal to ask on');
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(`${printable(question)}? [y/N] `).catch(() => '');
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new BeanpostError('STOPPED', 'Nothing was deleted.');
}

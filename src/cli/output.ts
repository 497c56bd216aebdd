import ms from 'ms';
import { inertJson, inertText } from '../core/inert-text.js';

export type Cell = string | number | undefined;

export interface Shown {
  readonly json?: boolean | undefined;
}

const output = new AbortController();
process.stdout.on('error', (error) => output.abort(error));

/** Aborted, with the cause, once a write to standard output has failed. */
export const outputLost: AbortSignal = output.signal;

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(inertJson(value, 2));
}

export function report({ json }: Shown, answer: unknown, text: string): void {
  if (json) printJson(answer);
  else print(inertText(text));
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
  return typeof cell === 'number' ? cell.toLocaleString('en-US', { maximumFractionDigits: 1 }) : inertText(cell ?? '');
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

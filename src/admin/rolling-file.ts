import { appendFile, mkdir, readdir, rm, stat } from 'node:fs/promises';
import { join, parse } from 'node:path';

export interface RollingSettings {
  readonly file: string;
  readonly maxSize: number;
  readonly keep: number;
}

/** Past this many characters that the disk has not taken yet, lines are dropped. */
const BACKLOG = 32 * 1024 * 1024;
const LARGEST_WRITE = 256 * 1024;

/** Appends lines to numbered files, one write at a time. It rotates between writes, so also while it is never idle. */
export class RollingFile {
  private lines: string[] = [];
  private backlog = 0;
  private writing: Promise<void> | undefined;
  private numbers: number[] = [];
  private size = 0;

  constructor(
    private readonly settings: RollingSettings,
    private readonly onLoss: (cause: unknown) => void,
  ) {}

  /** Goes on with the latest file, if there is one. */
  async open(): Promise<void> {
    const { dir, name, ext } = parse(this.settings.file);
    await mkdir(dir || '.', { recursive: true });
    const found = (await readdir(dir || '.')).flatMap((each) => {
      const number = Number.parseInt(each.slice(name.length + 1), 10);
      return number > 0 && each === `${name}.${number}${ext}` ? [number] : [];
    });
    this.numbers = found.length > 0 ? found.sort((a, b) => a - b) : [1];
    await this.append([]);
    this.size = (await stat(this.pathOf(this.latest))).size;
  }

  write(line: string): void {
    if (this.backlog >= BACKLOG) {
      this.onLoss(new Error('the disk cannot keep up'));
      return;
    }
    this.lines.push(line);
    this.backlog += line.length;
    this.writing ??= this.writeAll();
  }

  async flushed(): Promise<void> {
    await this.writing;
  }

  private get latest(): number {
    return this.numbers.at(-1) as number;
  }

  private async writeAll(): Promise<void> {
    while (this.lines.length > 0) {
      const { lines } = this;
      this.lines = [];
      await this.writeAcrossFiles(lines).catch(this.onLoss);
      for (const line of lines) this.backlog -= line.length;
    }
    this.writing = undefined;
  }

  private async writeAcrossFiles(lines: readonly string[]): Promise<void> {
    const piece: string[] = [];
    let pieceSize = 0;
    for (const line of lines) {
      const bytes = Buffer.byteLength(line);
      const isFull = this.size > 0 && this.size + bytes > this.settings.maxSize;
      if (isFull || pieceSize >= LARGEST_WRITE) {
        await this.append(piece.splice(0));
        pieceSize = 0;
      }
      if (isFull) await this.rotate();
      piece.push(line);
      pieceSize += bytes;
      this.size += bytes;
    }
    await this.append(piece);
  }

  private async rotate(): Promise<void> {
    this.numbers.push(this.latest + 1);
    this.size = 0;
    const old = this.numbers.splice(0, Math.max(this.numbers.length - 1 - this.settings.keep, 0));
    for (const number of old) await rm(this.pathOf(number), { force: true });
  }

  private append(lines: readonly string[]): Promise<void> {
    return appendFile(this.pathOf(this.latest), lines.join(''), { mode: 0o600 });
  }

  private pathOf(number: number): string {
    const { dir, name, ext } = parse(this.settings.file);
    return join(dir, `${name}.${number}${ext}`);
  }
}

import { statfsSync } from 'node:fs';
import type Sqlite from 'better-sqlite3';
import { PAGE_SIZE } from './schema.js';

const MiB = 1024 * 1024;
const FREE_PAGES_KEPT = 2048;
const PAGES_PER_RECLAIM = 1024;
/** More than the log holds between checkpoints. */
const LOG_ALLOWANCE = 32 * MiB;

/** Keeps the file in step with what it holds, and keeps it from taking the disk's last blocks. */
export class DiskSpace {
  private readonly freePages: Sqlite.Statement;
  private readonly pages: Sqlite.Statement;
  private reclaiming = false;
  private lastLive = 0;

  constructor(private readonly db: Sqlite.Database) {
    this.freePages = db.prepare('PRAGMA freelist_count').pluck();
    this.pages = db.prepare('PRAGMA page_count').pluck();
  }

  /**
   * Runs a write that adds `growth` bytes of messages. Deleting needs space too, so new messages are refused while a
   * reserve is left, in which consumers can go on working.
   */
  guard<T>(growth: number, write: () => T): T {
    if (growth > 0 && !this.hasRoomFor(growth)) throw Object.assign(new Error('full'), { code: 'SQLITE_FULL' });
    try {
      return write();
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'SQLITE_FULL') throw error;
      this.emptyLog();
      return write();
    }
  }

  /**
   * Gives some free pages back to the file system, and returns how soon to be called again. Each step may move live
   * pages, so it starts only once most of the file is free, and not while what is left is about to go as well.
   */
  reclaim(): 'now' | 'later' | 'done' {
    const free = this.freePages.get() as number;
    const live = (this.pages.get() as number) - free;
    const draining = live < this.lastLive * 0.9;
    this.lastLive = live;
    if (free <= FREE_PAGES_KEPT) {
      if (this.reclaiming) this.db.pragma('wal_checkpoint(PASSIVE)'); // The file shrinks only at a checkpoint.
      this.reclaiming = false;
      return 'done';
    }
    if (!this.reclaiming && free < live * 3) return 'done';
    if (!this.reclaiming && draining && live > FREE_PAGES_KEPT) return 'later';
    this.reclaiming = true;
    this.db.exec(`PRAGMA incremental_vacuum(${PAGES_PER_RECLAIM})`);
    return 'now';
  }

  private hasRoomFor(bytes: number): boolean {
    if (this.roomAboveReserve() > LOG_ALLOWANCE + bytes * 2) return true;
    this.emptyLog();
    // New rows take space in the log, and again in the file, unless it has free pages for them.
    const reusable = (this.freePages.get() as number) * PAGE_SIZE;
    const room = this.roomAboveReserve();
    return reusable > bytes * 2 + MiB / 4 || room > bytes * 2;
  }

  private roomAboveReserve(): number {
    const { bavail, blocks, bsize } = statfsSync(this.db.name);
    if (blocks === 0) return Number.POSITIVE_INFINITY; // Some file systems do not say.
    return bavail * bsize - Math.min(Math.max((blocks * bsize) / 16, MiB / 2), 64 * MiB);
  }

  private emptyLog(): void {
    this.db.pragma('wal_checkpoint(TRUNCATE)');
  }
}

import type Sqlite from 'better-sqlite3';
import { type Cells, INDEXED_COLUMNS, WRITTEN_COLUMNS } from '../columns.js';
import { DiskSpace } from './disk-space.js';
import type { Contents, WireBatch, WireWritten } from './protocol.js';

const READ_COLUMNS = [...WRITTEN_COLUMNS, 'seq IN claims'];
const SUMMARY_COLUMNS = [
  ...INDEXED_COLUMNS,
  'seq IN claims',
  'octet_length(body)',
  `iif(due IS NULL, NULL, headers ->> 'held')`,
];
const WIDTH = WRITTEN_COLUMNS.length;
/** A statement costs about as much to call as a row does to write, so rows go in several at a time. */
const ROWS_PER_INSERT = [32, 8, 1];

/** The store's SQL. It runs on the worker thread. */
export class Database {
  readonly write: (batch: WireBatch) => WireWritten;
  readonly space: DiskSpace;
  private readonly sql: ReturnType<typeof prepare>;

  constructor(private readonly db: Sqlite.Database) {
    this.sql = prepare(db);
    this.space = new DiskSpace(db);
    const transact = db.transaction((batch: WireBatch) => this.apply(batch));
    this.write = (batch) => this.space.guard(batch.growth, () => transact(batch));
  }

  contents(): Contents {
    const column = (sql: string): string[] => this.db.prepare(sql).pluck().all() as string[];
    return { id: column('SELECT id FROM store').join(), destinations: column('SELECT spec FROM destinations') };
  }

  scan(after: number, limit: number): Cells {
    return flatten([], this.sql.scan.all(after, limit));
  }

  read(seqs: readonly number[]): Cells {
    const cells: Cells = [];
    forEachRun(seqs, (first, last) => flatten(cells, this.sql.read.all(first, last)));
    return cells;
  }

  remembered(keys: readonly string[], now: number): string[] {
    return keys.filter((key) => this.sql.isRemembered.get(key, now));
  }

  decisions(): [string, string][] {
    return this.db.prepare('SELECT id, resources FROM decisions').raw().all() as [string, string][];
  }

  logbooks(): [string, string][] {
    return this.db.prepare('SELECT client, book FROM logbooks').raw().all() as [string, string][];
  }

  async backup(file: string): Promise<void> {
    await this.db.backup(file);
  }

  close(): void {
    this.db.close();
  }

  private apply(batch: WireBatch): WireWritten {
    const { sql } = this;
    for (const destination of batch.destinations) sql.saveDestination.run(destination);
    for (const name of batch.dropped) sql.dropDestination.run(name);
    this.insert(batch.put);
    const duplicates = this.insertOnce(batch);
    forEachRun(batch.putClaimed, (first, last) => sql.claim.run(first, last));
    forEachRun(batch.unclaim, (first, last) => sql.unclaim.run(first, last));
    forEachRun(batch.claim, (first, last) => sql.claim.run(first, last));
    const claimed = this.read(batch.claim);
    forEachRun(batch.remove, (first, last) => {
      sql.remove.run(first, last);
      sql.unclaim.run(first, last);
    });
    for (const decision of batch.decide) sql.decide.run(decision);
    for (const id of batch.forget) sql.forgetDecision.run(id);
    for (const [client, book] of batch.logbooks) {
      if (book) sql.saveLogbook.run(client, book);
      else sql.dropLogbook.run(client);
    }
    return { duplicates, claimed };
  }

  private insertOnce({ once, onceRows, now }: WireBatch): boolean[] {
    const admitted: Cells = [];
    const duplicates: boolean[] = [];
    for (let at = 0, cell = 0; at < once.length; at += 3) {
      const duplicate = this.sql.remember.run(once[at], once[at + 1], now).changes === 0;
      const end = cell + (once[at + 2] as number) * WIDTH;
      for (; cell < end; cell++) if (!duplicate) admitted.push(onceRows[cell] ?? null);
      duplicates.push(duplicate);
    }
    this.insert(admitted);
    if (duplicates.length > 0) this.sql.forget.run(now, duplicates.length * 2);
    return duplicates;
  }

  private insert(cells: Cells): void {
    let at = 0;
    for (const { statement, size } of this.sql.inserts) {
      for (; at + size <= cells.length; at += size) statement.run(...cells.slice(at, at + size));
    }
  }
}

function prepare(db: Sqlite.Database) {
  const values = `(${WRITTEN_COLUMNS.map(() => '?')})`;
  return {
    inserts: ROWS_PER_INSERT.map((rows) => ({
      statement: db.prepare(`INSERT OR REPLACE INTO messages (${WRITTEN_COLUMNS}) VALUES ${Array(rows).fill(values)}`),
      size: rows * WIDTH,
    })),
    scan: db.prepare(`SELECT ${SUMMARY_COLUMNS} FROM messages WHERE seq > ? ORDER BY seq LIMIT ?`).raw(),
    read: db.prepare(`SELECT ${READ_COLUMNS} FROM messages WHERE seq BETWEEN ? AND ?`).raw(),
    claim: db.prepare('INSERT OR IGNORE INTO claims SELECT seq FROM messages WHERE seq BETWEEN ? AND ?'),
    unclaim: db.prepare('DELETE FROM claims WHERE seq BETWEEN ? AND ?'),
    remove: db.prepare('DELETE FROM messages WHERE seq BETWEEN ? AND ?'),
    saveDestination: db.prepare('INSERT OR REPLACE INTO destinations (name, spec) VALUES (?, ?)'),
    dropDestination: db.prepare('DELETE FROM destinations WHERE name = ?'),
    decide: db.prepare('INSERT OR REPLACE INTO decisions (id, resources) VALUES (?, ?)'),
    forgetDecision: db.prepare('DELETE FROM decisions WHERE id = ?'),
    saveLogbook: db.prepare('INSERT OR REPLACE INTO logbooks (client, book) VALUES (?, ?)'),
    dropLogbook: db.prepare('DELETE FROM logbooks WHERE client = ?'),
    remember: db.prepare(
      'INSERT INTO sent_ids (key, until) VALUES (?, ?) ON CONFLICT DO UPDATE SET until = excluded.until WHERE until <= ?',
    ),
    isRemembered: db.prepare('SELECT 1 FROM sent_ids WHERE key = ? AND until > ?'),
    forget: db.prepare('DELETE FROM sent_ids WHERE key IN (SELECT key FROM sent_ids WHERE until <= ? LIMIT ?)'),
  };
}

/** Messages mostly leave in the order they came, so one statement can serve each run of consecutive numbers. */
function forEachRun(seqs: readonly number[], visit: (first: number, last: number) => void): void {
  const sorted = Float64Array.from(seqs).sort();
  for (let start = 0, end = 0; start < sorted.length; start = ++end) {
    while ((sorted[end + 1] ?? Number.POSITIVE_INFINITY) <= (sorted[end] as number) + 1) end++;
    visit(sorted[start] as number, sorted[end] as number);
  }
}

function flatten(cells: Cells, rows: unknown[]): Cells {
  for (const row of rows as Cells[]) for (const cell of row) cells.push(cell);
  return cells;
}

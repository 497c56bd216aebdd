import { mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { STORE_FILE } from '../../store-file.js';

/** "bean" in ASCII. */
const APPLICATION_ID = 0x6265616e;
const FORMAT_VERSION = 1;
/** SQLite's default. */
export const PAGE_SIZE = 4096;
/** Long enough for a process that is being replaced to finish exiting. */
const LOCK_WAIT = 1_000;

// The body comes last, so that reading the other columns never touches its pages. Claims have a table of their own,
// so that claiming a message does not rewrite it.
const TABLES = `
  CREATE TABLE store (id TEXT NOT NULL);
  INSERT INTO store VALUES (lower(hex(randomblob(16))));
  CREATE TABLE destinations (name TEXT PRIMARY KEY, spec TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    due INTEGER,
    expiration INTEGER,
    unit TEXT,
    attempts INTEGER NOT NULL,
    deliveries INTEGER NOT NULL,
    id TEXT NOT NULL,
    timestamp INTEGER NOT NULL,
    headers TEXT,
    body BLOB NOT NULL
  );
  CREATE TABLE claims (seq INTEGER PRIMARY KEY);
  CREATE TABLE sent_ids (key TEXT PRIMARY KEY, until INTEGER NOT NULL) WITHOUT ROWID;
  CREATE INDEX sent_ids_by_time ON sent_ids (until);
  CREATE TABLE decisions (id TEXT PRIMARY KEY, resources TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE logbooks (client TEXT PRIMARY KEY, book TEXT NOT NULL) WITHOUT ROWID;
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${FORMAT_VERSION};
`;

/** Opens or creates the store's file and takes its lock, which the system drops if the process dies. */
export function openFile(directory: string): Sqlite.Database {
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  const file = join(directory, STORE_FILE);
  checkLength(file);
  const db = new Sqlite(file, { timeout: LOCK_WAIT });
  try {
    db.pragma('locking_mode = EXCLUSIVE');
    const isNew = checkFormat(db); // Before any write, so that a file we refuse stays as it was.
    if (isNew) db.pragma('auto_vacuum = INCREMENTAL');
    db.pragma('journal_mode = WAL');
    db.pragma('synchronous = FULL');
    db.pragma('fullfsync = ON'); // On macOS, a plain fsync stops at the drive's cache.
    db.pragma('cache_size = -8192'); // KiB. A queue seldom reads a page twice.
    db.pragma(`journal_size_limit = ${16 * 1024 * 1024}`);
    db.transaction(() => isNew && db.exec(TABLES)).exclusive();
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

/** SQLite would read a file that ends inside a page as if the rest were zeros, and delete the log of an empty one. */
function checkLength(file: string): void {
  const [main = 0, log = 0] = [file, `${file}-wal`].map((path) => statSync(path, { throwIfNoEntry: false })?.size);
  if (log > 0 ? main === 0 : main % PAGE_SIZE !== 0) {
    throw Object.assign(new Error('the file was cut short, or is not a store'), { code: 'SQLITE_CORRUPT' });
  }
}

/** Returns whether the file is still empty. */
function checkFormat(db: Sqlite.Database): boolean {
  if (db.prepare('SELECT count(*) FROM sqlite_schema').pluck().get() === 0) return true;
  if (db.pragma('application_id', { simple: true }) !== APPLICATION_ID) {
    throw Object.assign(new Error('the file belongs to another program'), { code: 'SQLITE_NOTADB' });
  }
  const version = db.pragma('user_version', { simple: true }) as number;
  if (version > FORMAT_VERSION) {
    const message = `its format is version ${version}, and this release reads up to ${FORMAT_VERSION}`;
    throw Object.assign(new Error(message), { code: 'FORMAT_TOO_NEW' });
  }
  return false;
}

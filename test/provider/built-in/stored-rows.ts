import { join } from 'node:path';
import Sqlite from 'better-sqlite3';

/** The bodies in the file of an app that has stopped. */
export function storedBodies(folder: string) {
  const db = new Sqlite(join(folder, 'beanpost.db'));
  try {
    return db.prepare('SELECT body FROM messages ORDER BY seq').pluck().all() as (string | Buffer)[];
  } finally {
    db.close();
  }
}

export const countRows = (folder: string) => storedBodies(folder).length;

import { randomUUID } from 'node:crypto';
import { chownSync, mkdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import type { PostgresServer } from '../support/postgres-server.js';
import type { Cleanup } from './cleanup.js';
import type { Disk } from './disk.js';

/** None has a key, so that work which is applied twice shows. */
const TABLES = { east: ['ledger', 'bookings', 'debits'], west: ['credits'] };

export type Databases = Awaited<ReturnType<typeof makeDatabases>>;

/** Two databases for the workload, on `disk`. The first also holds the PostgreSQL store. */
export async function makeDatabases(server: PostgresServer, disk: Disk, { defer }: Cleanup) {
  const space = `chaos_${randomUUID().slice(0, 8)}`;
  const [east, west] = [`${space}_east`, `${space}_west`];

  async function sql(database: string, text: string) {
    const client = new pg.Client(server.url(database));
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  const location = join(disk.folder, 'tables');
  const { uid, gid } = statSync((await sql('postgres', 'SHOW data_directory'))[0].data_directory);
  mkdirSync(location);
  chownSync(location, uid, gid);
  await sql('postgres', `CREATE TABLESPACE ${space} LOCATION '${location}'`);
  // The server must not lose the disk while it has anything on it.
  defer(async () => {
    for (const { gid, database } of await sql('postgres', 'SELECT gid, database FROM pg_prepared_xacts')) {
      await sql(database, `ROLLBACK PREPARED '${gid}'`);
    }
    for (const name of [east, west]) await sql('postgres', `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`);
    await sql('postgres', `DROP TABLESPACE ${space}`);
  });
  const places = [
    [east, TABLES.east],
    [west, TABLES.west],
  ] as const;
  for (const [name, tables] of places) {
    await sql('postgres', `CREATE DATABASE ${name} TABLESPACE ${space}`);
    for (const table of tables) await sql(name, `CREATE TABLE ${table} (key text, work text)`);
  }

  return {
    urls: [server.url(east), server.url(west)] as const,
    async rows() {
      const reads = places.map(([name, tables]) =>
        sql(name, tables.map((table) => `SELECT '${table}' AS "table", key, work FROM ${table}`).join(' UNION ALL ')),
      );
      return (await Promise.all(reads)).flat() as { table: string; key: string; work: string }[];
    },
    /** What beanpost has yet to finish there. */
    async backlog() {
      const counts = await sql(
        east,
        `SELECT 'the outbox' AS place, count(*)::int FROM beanpost.beanpost_outbox
         UNION ALL SELECT 'pg_prepared_xacts', count(*)::int FROM pg_prepared_xacts`,
      );
      return (counts as { place: string; count: number }[]).filter(({ count }) => count > 0);
    },
    async sizeOfStore() {
      const [{ bytes }] = await sql(
        east,
        `SELECT sum(pg_total_relation_size(relid)) AS bytes FROM pg_stat_user_tables WHERE schemaname = 'beanpost_broker'`,
      );
      return Number(bytes);
    },
  };
}

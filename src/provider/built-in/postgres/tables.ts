import { BeanpostError } from '../../../core/errors.js';
import type { StoreAddress } from './address.js';
import type { Connection } from './connection.js';

const FORMAT_VERSION = 1;
/** A queue's tables hold few rows and lose many, so they are vacuumed by count rather than by share. */
const VACUUM =
  'WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0)';

function tablesIn(schema: string): string {
  return `
    CREATE TABLE ${schema}.store (version int NOT NULL, id uuid PRIMARY KEY, epoch bigint NOT NULL, writes bigint NOT NULL);
    INSERT INTO ${schema}.store VALUES (${FORMAT_VERSION}, gen_random_uuid(), 0, 0);
    CREATE TABLE ${schema}.destinations (name text PRIMARY KEY, spec text NOT NULL);
    CREATE TABLE ${schema}.messages (
      seq bigint PRIMARY KEY, queue text NOT NULL, priority smallint NOT NULL, due bigint, expiration bigint, unit text,
      attempts int NOT NULL, deliveries int NOT NULL, id text NOT NULL, timestamp bigint NOT NULL, headers text, body bytea NOT NULL
    ) ${VACUUM};
    CREATE TABLE ${schema}.claims (seq bigint PRIMARY KEY) ${VACUUM};
    CREATE TABLE ${schema}.sent_ids (key text COLLATE "C" PRIMARY KEY, until bigint NOT NULL, write bigint NOT NULL) ${VACUUM};
    CREATE INDEX ON ${schema}.sent_ids (until);
    CREATE TABLE ${schema}.decisions (id text PRIMARY KEY, resources text NOT NULL) ${VACUUM}`;
}

/** Creates the tables, or checks their format. The caller holds the store's lock. */
export async function prepareTables(connection: Connection, { schema, name }: StoreAddress): Promise<void> {
  const quoted = `"${schema}"`;
  const [[[hasSchema, hasStore, encoding] = []] = []] = await connection.query(
    `SELECT to_regnamespace('${quoted}'), to_regclass('${quoted}.store'), current_setting('server_encoding')`,
  );
  if (encoding !== 'UTF8') {
    throw new BeanpostError(
      'UNSUPPORTED',
      `The store at ${name} needs a database in UTF8, and this one is in ${encoding}.`,
    );
  }
  if (!hasStore) await connection.query(`${hasSchema ? '' : `CREATE SCHEMA ${quoted};`}${tablesIn(quoted)}`);
  const [[[version] = []] = []] = await connection.query(`SELECT version FROM ${quoted}.store`);
  if (Number(version) > FORMAT_VERSION) {
    throw new BeanpostError(
      'STORE_TOO_NEW',
      `The store at ${name} was written by a newer beanpost: its format is version ${version}, and this release reads up to ${FORMAT_VERSION}. Upgrade beanpost.`,
    );
  }
}

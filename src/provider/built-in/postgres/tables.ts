import { BeanpostError } from '../../../core/errors.js';
import type { StoreAddress } from './address.js';
import type { Connection } from './connection.js';

const FORMAT_VERSION = 1;
/** A queue's tables lose rows fast, so they are vacuumed early. They are not cut short, which would lock out writes. */
const VACUUM = `WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false)`;

/** The one row of the table `store`. */
export interface StoreState {
  readonly id: string;
  /** How many owners it has had. */
  readonly epoch: string;
  readonly writes: number;
}

// Every table has a primary key, without which a database that publishes its changes refuses to update or delete.
function tablesIn(schema: string): string[] {
  return [
    `CREATE TABLE ${schema}.store (version int NOT NULL, id uuid PRIMARY KEY, epoch bigint NOT NULL, writes bigint NOT NULL)`,
    `INSERT INTO ${schema}.store VALUES (${FORMAT_VERSION}, gen_random_uuid(), 0, 0)`,
    `CREATE TABLE ${schema}.destinations (name text PRIMARY KEY, spec text NOT NULL)`,
    `CREATE TABLE ${schema}.messages (
      seq bigint PRIMARY KEY, queue text NOT NULL, priority smallint NOT NULL, due float8, expiration float8, unit text,
      attempts bigint NOT NULL, deliveries bigint NOT NULL, id text NOT NULL, timestamp float8 NOT NULL, headers text,
      body bytea NOT NULL
    ) ${VACUUM}`,
    `CREATE TABLE ${schema}.claims (seq bigint PRIMARY KEY) ${VACUUM}`,
    `CREATE TABLE ${schema}.sent_ids (key text COLLATE "C" PRIMARY KEY, until float8 NOT NULL, write bigint NOT NULL) ${VACUUM}`,
    `CREATE INDEX ON ${schema}.sent_ids (until)`,
    `CREATE TABLE ${schema}.decisions (id text PRIMARY KEY, resources text NOT NULL) ${VACUUM}`,
    `CREATE TABLE ${schema}.logbooks (client text PRIMARY KEY, book text NOT NULL) ${VACUUM}`,
  ];
}

/** Creates the tables or checks their format, and raises the epoch. The caller holds the store's lock. */
export async function beginEpoch(connection: Connection, address: StoreAddress): Promise<StoreState> {
  const { name } = address;
  const schema = `"${address.schema}"`;
  const [hasSchema, hasStore, encoding] = await connection.firstRow(
    `SELECT to_regnamespace('${schema}'), to_regclass('${schema}.store'), current_setting('server_encoding')`,
  );
  if (encoding !== 'UTF8') {
    const message = `The store at ${name} needs a database in UTF8, and this one is in ${encoding}.`;
    throw new BeanpostError('UNSUPPORTED', message);
  }
  if (!hasStore) {
    const texts = [...(hasSchema ? [] : [`CREATE SCHEMA ${schema}`]), ...tablesIn(schema)];
    await connection.run(...texts.map((text) => ({ text })));
  }
  const [version] = await connection.firstRow(`SELECT version FROM ${schema}.store`);
  if (Number(version) > FORMAT_VERSION) {
    throw new BeanpostError(
      'STORE_TOO_NEW',
      `The store at ${name} was written by a newer beanpost: its format is version ${version}, and this release reads up to ${FORMAT_VERSION}. Upgrade beanpost.`,
    );
  }
  await connection.run({ text: `UPDATE ${schema}.store SET epoch = epoch + 1` });
  const state = await readState(connection, address);
  if (state) return state;
  throw new BeanpostError(
    'STORE_DAMAGED',
    `The store at ${name} is damaged: its table "store" is empty. Restore a backup, or drop the schema to start empty.`,
  );
}

/** `undefined` if the store is not there. */
export async function readState(connection: Connection, { schema }: StoreAddress): Promise<StoreState | undefined> {
  const [exists] = await connection.firstRow(`SELECT to_regclass('"${schema}".store')`);
  const [id, epoch, writes] = exists
    ? await connection.firstRow(`SELECT id, epoch, writes FROM "${schema}".store`)
    : [];
  return id && epoch ? { id, epoch, writes: Number(writes) } : undefined;
}

import type { ClientBase } from 'pg';
import { BeanpostError } from '../../core/errors.js';
import { optionsOf, parseOptions } from '../../core/options.js';
import { lockKey } from '../../core/sql.js';
import { type Settings, schemaOption } from './options.js';

const FORMAT_VERSION = 1;

const tablesOptions = optionsOf({ schema: schemaOption });

/** The SQL that creates beanpost's tables, for your own migrations. */
export function postgresTables(options: { readonly schema?: string | undefined } = {}): string {
  const { schema } = parseOptions('postgresTables()', tablesOptions, options);
  return `CREATE SCHEMA IF NOT EXISTS "${schema}";\n\n${tablesIn(schema)}`;
}

function tablesIn(schema: string): string {
  return `CREATE TABLE "${schema}".beanpost_meta (version int NOT NULL, id uuid PRIMARY KEY);
INSERT INTO "${schema}".beanpost_meta VALUES (${FORMAT_VERSION}, gen_random_uuid());

CREATE TABLE "${schema}".beanpost_inbox (
  key uuid PRIMARY KEY,
  expires_at timestamptz NOT NULL,
  reply_type text,
  reply bytea
);
CREATE INDEX ON "${schema}".beanpost_inbox (expires_at);

CREATE TABLE "${schema}".beanpost_outbox (
  broker text COLLATE "C" NOT NULL,
  id bigint GENERATED ALWAYS AS IDENTITY,
  created_at timestamptz NOT NULL DEFAULT now(),
  destination text NOT NULL,
  headers text NOT NULL,
  body bytea NOT NULL,
  error text,
  PRIMARY KEY (broker, id)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0);
`;
}

/** Creates the tables or checks their format, and resolves to the id that they were given. It is safe in many processes at once. */
export async function prepareTables(client: ClientBase, { schema, createTables }: Settings): Promise<string> {
  const meta = `"${schema}".beanpost_meta`;
  await client.query(
    `BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(${lockKey(`tables ${schema}`)})`,
  );
  // From the catalogue, since this session's cache of names can be older than the lock.
  const { rows } = await client.query(
    `SELECT c.relname FROM pg_namespace n LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'beanpost_meta' WHERE n.nspname = $1`,
    [schema],
  );
  if (!rows[0]?.relname) {
    if (!createTables) {
      throw new BeanpostError(
        'RESOURCE_FAILED',
        `PostgreSQL has no table ${meta}. Run the SQL of postgresTables(), or remove "createTables".`,
      );
    }
    await client.query(rows.length > 0 ? tablesIn(schema) : postgresTables({ schema }));
  }
  const [found] = (await client.query(`SELECT version::text, id::text FROM ${meta}`)).rows;
  await client.query('COMMIT');
  if (!found)
    throw new BeanpostError('RESOURCE_FAILED', `The table ${meta} is empty. Run the INSERT of postgresTables() too.`);
  if (Number(found.version) > FORMAT_VERSION) {
    const message = `The tables in schema "${schema}" are of a newer beanpost: their format is version ${found.version}, and this release knows ${FORMAT_VERSION}. Upgrade beanpost.`;
    throw new BeanpostError('STORE_TOO_NEW', message);
  }
  return found.id;
}

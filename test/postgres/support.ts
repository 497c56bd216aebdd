import { type Provider, queue } from 'beanpost';
import { type PostgresOptions, postgres } from 'beanpost/postgres';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { freshDatabase, runSql } from '../support/postgres.js';

export const jobs = queue('jobs');
export const done = queue('done');

/** Retries at once, and three times in all. */
export const redelivery = { attempts: 3, delay: 1 };

/** So long that a test which needed a poll would time out. */
const NO_POLL = '1h';

/** It ends with the test, after the apps that were started later. */
export function poolOn(url: string, config: pg.PoolConfig = {}) {
  const pool = new pg.Pool({ connectionString: url, ...config });
  onTestFinished(async () => void (pool.ending || (await pool.end())));
  return pool;
}

export type Shop = Awaited<ReturnType<typeof shop>>;

/** A database with a table `items`, as a resource. `front` gives the address that the pool is to use. */
export async function shop(options: PostgresOptions = {}, config: pg.PoolConfig = {}, front = (url: string) => url) {
  const url = await freshDatabase();
  const sql = (text: string, values?: unknown[]) => runSql(url, text, values);
  await sql('CREATE TABLE items (seq serial, name text NOT NULL)');
  const pool = poolOn(front(url), config);
  const db = postgres(pool, { pollInterval: NO_POLL, ...options });
  return {
    url,
    pool,
    db,
    resources: [db],
    /** Outside beanpost, on a connection of its own. */
    sql,
    add: (name: unknown) => db.query('INSERT INTO items (name) VALUES ($1)', [name]),
    items: async (): Promise<string[]> => (await sql('SELECT name FROM items ORDER BY seq')).map(({ name }) => name),
    outbox: () => sql('SELECT * FROM beanpost.beanpost_outbox ORDER BY id'),
    prepared: () => preparedIn(url),
  };
}

export async function preparedIn(url: string): Promise<string[]> {
  const rows = await runSql(url, 'SELECT gid FROM pg_prepared_xacts WHERE database = current_database() ORDER BY gid');
  return rows.map(({ gid }) => gid);
}

/** Passes each statement on the pool's new connections through `around`. */
export function intercept(pool: pg.Pool, around: (text: string, run: () => Promise<unknown>) => Promise<unknown>) {
  pool.on('connect', (client) => {
    const query = client.query.bind(client) as (...args: unknown[]) => Promise<unknown>;
    Object.assign(client, {
      query: (first: string | pg.QueryConfig, ...rest: unknown[]) =>
        around(typeof first === 'string' ? first : first.text, () => query(first, ...rest)),
    });
  });
}

export function statementsOn(pool: pg.Pool) {
  const statements: string[] = [];
  intercept(pool, (text, run) => {
    statements.push(text);
    return run();
  });
  return statements;
}

/** Passes each of the provider's commits through `around`. */
export function aroundCommit(
  provider: Provider,
  around: (run: () => Promise<void>, ...commit: Parameters<Provider['commit']>) => Promise<void>,
) {
  const commit = provider.commit.bind(provider);
  provider.commit = (...args) => around(() => commit(...args), ...args);
  return provider;
}

export function bodiesOf(messages: readonly { readonly body: unknown }[]) {
  return messages.map(({ body }) => body);
}

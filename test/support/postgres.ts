import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { inject, onTestFinished } from 'vitest';
import { startPostgres } from './postgres-server.js';

/** `undefined` where none is installed, for `describe.runIf`. */
export const sharedPostgres = inject('postgres');

export async function runSql(url: string, text: string, values?: unknown[]) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** The URL of an empty database. It lasts as long as its server. */
export async function freshDatabase(port = sharedPostgres?.port) {
  const name = `test_${randomUUID().replaceAll('-', '')}`;
  const server = `postgres://postgres@127.0.0.1:${port}`;
  await runSql(`${server}/postgres`, `CREATE DATABASE ${name}`);
  return `${server}/${name}`;
}

/** The URL of an empty store in a schema of its own, which is quicker to make than a database. */
export function freshStoreUrl() {
  return `postgres://postgres@127.0.0.1:${sharedPostgres?.port}/postgres?schema=test_${randomUUID().replaceAll('-', '')}`;
}

/** A server for a test that stops it or needs other settings. It ends with the test. */
export async function ownPostgres(settings?: Record<string, string | number>) {
  const server = await startPostgres(sharedPostgres?.bin as string, settings);
  onTestFinished(() => server.stop());
  return server;
}

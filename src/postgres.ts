export type { PostgresOptions } from './transaction/postgres/options.js';
export { type Postgres, postgres, type SqlRunner } from './transaction/postgres/postgres.js';
export { postgresTables } from './transaction/postgres/tables.js';

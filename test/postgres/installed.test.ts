import { expect, it } from 'vitest';
import { freshDatabase, runSql, sharedPostgres } from '../support/postgres.js';
import { HOW_TO_GET_POSTGRES } from '../support/postgres-server.js';

it('has a PostgreSQL to test against', async ({ skip }) => {
  skip(!sharedPostgres && process.env.CI !== 'true', HOW_TO_GET_POSTGRES);
  expect(sharedPostgres, HOW_TO_GET_POSTGRES).toBeDefined();
  expect(await runSql(await freshDatabase(), 'SELECT 1 AS one')).toEqual([{ one: 1 }]);
});

import { describe, it } from 'vitest';
import { builtIn } from '../../src/index.js';
import { providerContract } from '../../src/testing.js';
import { postgresStore } from '../provider/stores.js';
import { sharedPostgres } from '../support/postgres.js';

describe.runIf(sharedPostgres)('the built-in provider on PostgreSQL', () => {
  const cases = providerContract({
    setUp() {
      const create = postgresStore.setUp();
      return () => builtIn({ store: create() });
    },
  });
  for (const { name, run } of cases) it(name, run);
});

import { describe } from 'vitest';
import { Broker } from '../../src/provider/built-in/broker.js';
import { providerContract } from '../provider/provider-contract.js';
import { postgresStore } from '../provider/stores.js';
import { sharedPostgres } from '../support/postgres.js';

describe.runIf(sharedPostgres)('the built-in provider on PostgreSQL', () =>
  providerContract({
    name: 'PostgreSQL',
    async setUp() {
      const create = postgresStore.setUp();
      return () => new Broker(create());
    },
  }),
);

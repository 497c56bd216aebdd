import { describe, expect, it } from 'vitest';
import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { Batch } from '../../src/provider/built-in/store.js';
import { sharedPostgres } from '../support/postgres.js';
import { numbered } from './rig.js';
import { storeContract } from './store-contract.js';
import { postgresStore, stores } from './stores.js';

describe.each(stores)('the $name store', (underTest) => storeContract(underTest));
describe.runIf(sharedPostgres)('the PostgreSQL store', () => storeContract(postgresStore));

it('frees the memory of keys whose time is up, even if no other key follows', async () => {
  const store = new MemoryStore();
  const putOnce = numbered('key', 1000).map((key, index) => ({ key, until: index === 0 ? 99 : 10, rows: [] }));
  await store.write(Object.assign(new Batch(0), { putOnce }));
  for (const now of [10, 11]) await store.write(new Batch(now));
  expect(store).toHaveProperty('keys', new Map([['key0', 99]]));
});

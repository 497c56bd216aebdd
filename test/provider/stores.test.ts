import { describe, expect, it } from 'vitest';
import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { Batch } from '../../src/provider/built-in/store.js';
import { storeContract } from '../../src/testing.js';
import { sharedPostgres } from '../support/postgres.js';
import { numbered } from './rig.js';
import { postgresStore, stores } from './stores.js';

describe.each(stores)('the $name store', (underTest) => {
  for (const { name, run } of storeContract(underTest)) it(name, run);
});
describe.runIf(sharedPostgres)('the PostgreSQL store', () => {
  for (const { name, run } of storeContract(postgresStore)) it(name, run);
});

it('frees the memory of keys whose time is up, even if no other key follows', async () => {
  const store = new MemoryStore();
  const putOnce = numbered('key', 1000).map((key, index) => ({ key, until: index === 0 ? 99 : 10, rows: [] }));
  await store.write(Object.assign(new Batch(0), { putOnce }));
  for (const now of [10, 11]) await store.write(new Batch(now));
  expect(store).toHaveProperty('keys', new Map([['key0', 99]]));
});

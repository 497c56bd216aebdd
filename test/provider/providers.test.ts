import { describe, it } from 'vitest';
import { providerContract } from '../../src/testing.js';
import { providers } from '../support/providers.js';

describe.each(providers)('the $name provider', (underTest) => {
  for (const { name, run } of providerContract(underTest)) it(name, run);
});

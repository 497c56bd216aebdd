import { describe, it } from 'vitest';
import { Faults } from '../../src/core/faults.js';
import { withFaults } from '../../src/provider/faulty/faulty-provider.js';
import { providerContract } from '../../src/testing.js';
import { memoryProvider, testEnvironment } from '../support/providers.js';

describe('a provider whose fault points never fire', () => {
  async function setUp() {
    const create = await memoryProvider.setUp();
    const faults = new Faults();
    const environment = testEnvironment();
    for (const point of ['send', 'deliver', 'acknowledge'] as const) faults.inject(point, 'throw', { chance: 0 });
    return () => withFaults(create(), Faults.attach(faults, environment), environment);
  }

  for (const { name, run } of providerContract({ setUp })) it(name, run);
});

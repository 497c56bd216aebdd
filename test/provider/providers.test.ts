import { describe } from 'vitest';
import { providers } from '../support/providers.js';
import { providerContract } from './provider-contract.js';

describe.each(providers)('the $name provider', (underTest) => providerContract(underTest));

import { describe } from 'vitest';
import { storeContract } from './store-contract.js';
import { stores } from './stores.js';

describe.each(stores)('the $name store', (underTest) => storeContract(underTest));

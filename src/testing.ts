export type { ContractCase, OnEnd } from './testing/contract/cases.js';
export { type ProviderUnderTest, providerContract } from './testing/contract/provider-contract.js';
export { type StoreUnderTest, storeContract } from './testing/contract/store-contract.js';

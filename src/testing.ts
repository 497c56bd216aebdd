export type { ContractCase, OnEnd } from './testing/contract/cases.js';
export { type ProviderUnderTest, providerContract } from './testing/contract/provider-contract.js';
export { type StoreUnderTest, storeContract } from './testing/contract/store-contract.js';
export { replier } from './testing/replier.js';
export {
  createTestApp,
  type HistoryOptions,
  type ParkedMessage,
  type SentBody,
  type SettledOptions,
  type TestApp,
  type TestAppOptions,
} from './testing/test-app.js';
export { TestFailure } from './testing/test-failure.js';
export type { ErrorMatch } from './testing/thrown-errors.js';

import { describe } from 'vitest';
import type { ProviderUnderTest } from '../support/providers.js';
import { adminContract } from './contract/admin.js';
import { deduplicationContract } from './contract/deduplication.js';
import { destinationsContract } from './contract/destinations.js';
import { messagesContract } from './contract/messages.js';
import { orderContract } from './contract/order.js';
import { settlementContract } from './contract/settlement.js';
import { timeContract } from './contract/time.js';

/** What every provider must do. It knows only the `Provider` interface, and lets deliveries and statistics lag. */
export function providerContract(underTest: ProviderUnderTest) {
  describe('messages', () => messagesContract(underTest));
  describe('settlement', () => settlementContract(underTest));
  describe('order and selection', () => orderContract(underTest));
  describe('delays and expiry', () => timeContract(underTest));
  describe('destinations', () => destinationsContract(underTest));
  describe('de-duplication', () => deduplicationContract(underTest));
  describe('admin', () => adminContract(underTest));
}

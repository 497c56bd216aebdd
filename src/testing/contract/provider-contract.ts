import type { Provider } from '../../provider/provider.js';
import { type ContractCase, casesOf, checkUnderTest, contractEnvironment, type OnEnd } from './cases.js';
import { adminCases } from './provider/admin.js';
import { deduplicationCases } from './provider/deduplication.js';
import { destinationsCases } from './provider/destinations.js';
import { messagesCases } from './provider/messages.js';
import { orderCases } from './provider/order.js';
import { settlementCases } from './provider/settlement.js';
import { timeCases } from './provider/time.js';
import { type ProviderTrial, Rig } from './rig.js';

export interface ProviderUnderTest {
  /** Makes an empty broker, for one case. Each call of the result is a new provider for it, as after a restart. */
  setUp(onEnd: OnEnd): (() => Provider) | Promise<() => Provider>;
}

const GROUPS = {
  messages: messagesCases,
  settlement: settlementCases,
  'order and selection': orderCases,
  'delays and expiry': timeCases,
  destinations: destinationsCases,
  'de-duplication': deduplicationCases,
  admin: adminCases,
};

/** What every provider must do. It knows only the `Provider` interface, and lets deliveries and statistics lag. */
export function providerContract(underTest: ProviderUnderTest): ContractCase[] {
  checkUnderTest('providerContract()', underTest);
  const trialOf = (onEnd: OnEnd): ProviderTrial => ({
    async start(...specs) {
      const rig = new Rig(await underTest.setUp(onEnd), contractEnvironment(), specs);
      onEnd(() => rig.provider?.close());
      await rig.open();
      return rig;
    },
  });
  return Object.entries(GROUPS).flatMap(([group, define]) => casesOf(group, define, trialOf));
}

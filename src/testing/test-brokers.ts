import { storeAt } from '../app/built-in.js';
import { DEFAULT_STORE } from '../app/provider-url.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { TestBroker } from './test-broker.js';

/** Stands a broker in memory in for each provider that an app names. None of the real ones is made or opened. */
export class TestBrokers {
  private readonly byKey = new Map<unknown, TestBroker>();

  constructor(
    private readonly onActivity: () => void,
    private readonly own: ProviderChoice = DEFAULT_STORE,
  ) {}

  get all(): TestBroker[] {
    return [...this.byKey.values()];
  }

  main(): TestBroker {
    return this.choose(this.own);
  }

  choose(choice: ProviderChoice = this.own): TestBroker {
    const url = typeof choice === 'string' || Array.isArray(choice) ? [choice].flat().join().trim() : undefined;
    const key = url === undefined ? choice : (storeAt(url)?.key ?? url);
    const broker = this.byKey.get(key) ?? new TestBroker(this.onActivity);
    this.byKey.set(key, broker);
    return broker;
  }
}

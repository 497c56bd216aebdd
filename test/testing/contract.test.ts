import { builtIn } from 'beanpost';
import { type ContractCase, providerContract, storeContract } from 'beanpost/testing';
import { describe, expect, it, vi } from 'vitest';
import { MemoryStore } from '../../src/provider/built-in/memory-store.js';
import { assertHas, assertSame } from '../../src/testing/contract/assertions.js';

const named = (cases: ContractCase[], name: string) => cases.find((each) => each.name.includes(name)) as ContractCase;

describe('a contract', () => {
  it('fails a store that forgets at a restart, and still cleans up, in order', async () => {
    const ended: string[] = [];
    const cases = storeContract({
      setUp(onEnd) {
        onEnd(() => ended.push('storage'));
        return () => Object.assign(new MemoryStore(), { close: async () => void ended.push('store') });
      },
    });
    await expect(named(cases, 'keeps decisions').run()).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
    expect(ended).toEqual(['store', 'store', 'storage']);
  });

  it('fails a provider that changes a message', async () => {
    const create = () => {
      const provider = builtIn({ store: new MemoryStore() });
      const commit = provider.commit.bind(provider);
      provider.commit = (sends, ...rest) =>
        commit(
          sends.map((each) => ({ ...each, envelope: { ...each.envelope, type: undefined } })),
          ...rest,
        );
      return provider;
    };
    const { run } = named(providerContract({ setUp: () => create }), 'unchanged from a backlog');
    await expect(run()).rejects.toThrow('order.placed');
  });

  it('skips what a provider does not declare, through the runner if it can', async () => {
    const create = () => Object.assign(builtIn({ store: 'memory:' }), { capabilities: {} });
    const { run } = named(providerContract({ setUp: () => create }), 'remembers ids for each destination');
    const skip = vi.fn();
    await run({ skip });
    await run();
    expect([skip.mock.calls, run.length]).toEqual([[['the provider does not declare "deduplication"']], 0]);
  });

  it('compares all but classes and undefined properties', () => {
    assertSame([{ a: 1, b: undefined }, Buffer.of(1)], [{ a: 1 }, Uint8Array.of(1)]);
    expect(() => assertSame(new Map([[1, { a: 1 }]]), new Map([[1, { a: '1' }]]))).toThrow();
    expect(() => assertSame(new Set([{ a: 1 }]), new Set([{ a: 1, b: null }]))).toThrow();
    expect(() => assertHas({ a: 1 }, { a: undefined })).toThrow();
    expect(() => assertHas([{ a: 1 }, { a: 1 }], [{ a: 1 }])).toThrow();
    expect(() => assertHas(undefined, { a: 1 })).toThrow();
  });

  it('and builtIn refuse what is not a store', () => {
    expect(() => storeContract(() => new MemoryStore())).toThrow('a function "setUp"');
    expect(() => builtIn({ store: { open() {} } })).toThrow('a Store with the methods open, scan');
  });
});

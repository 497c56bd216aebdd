import { describe, expect, it } from 'vitest';
import { drained, startApp } from '../support/apps.js';
import { builtInProviders } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import { beanOn, bodiesIn, input, output, withCode } from './fixtures.js';

describe.each(builtInProviders)('abandoned requests on $name', (under) => {
  it('leave nothing behind when ten thousand time out and their replies come late', async () => {
    const restart = await under.setUp();
    const provider = restart();
    const commit = provider.commit.bind(provider);
    // The requests are kept from expiring, so that every one is still there to be answered late.
    provider.commit = (sends, settlements) =>
      commit(
        sends.map((send) => ({ ...send, envelope: { ...send.envelope, expiration: undefined } })),
        settlements,
      );
    const app = await startApp({ provider, beans: [beanOn(output, () => {})] });
    const echo = beanOn(input, (body) => body, { concurrency: 64 });
    await app.request(output, 'opens the reply queue');
    const calls = Array.from({ length: 10_000 }, (_, n) => app.request(input, n, { timeout: 1 }).catch((e) => e.code));
    expect(new Set(await Promise.all(calls))).toEqual(new Set(['REQUEST_TIMEOUT']));
    await app.addBean(echo);
    expect(await app.request(input, 'fresh', { timeout: '1h' })).toBe('fresh');
    await eventually(async () => expect(await app.admin.requests()).toEqual({ pending: 0, lateReplies: 10_000 }));
    const temporary = (await provider.admin.list()).filter((name) => name.startsWith('beanpost.'));
    expect(temporary).toHaveLength(1);
    await drained(app, String(temporary[0]));
    await app.stop();
    const next = await startApp({ provider: restart() });
    await expect(next.admin.stats(String(temporary[0]))).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION'));
  });

  it('are deleted unanswered once their caller has timed out', async () => {
    const app = await startApp({ provider: (await under.setUp())(), beans: [beanOn(output, () => {})] });
    await app.request(output, 'opens the reply queue');
    await expect(app.request(input, 1, { timeout: 20 })).rejects.toMatchObject(withCode('REQUEST_TIMEOUT'));
    await eventually(async () => expect(await app.admin.stats(input)).toMatchObject({ total: 1, current: 0 }));
    await drained(app, input);
    expect(await bodiesIn(app, 'in.expired')).toEqual([]);
  });
});

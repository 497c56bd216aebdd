import type { ProducerPoolOptions } from 'beanpost';
import { describe, expect, it, vi } from 'vitest';
import { messagesIn, startApp } from '../support/apps.js';
import { providers } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { beforeCommits, bodiesIn, output, withCode } from './fixtures.js';

describe.each(providers)('the producer pool on $name', (under) => {
  /** The broker takes no commit until `resume` is called, and none again after `stall`. */
  async function startStalled(producers: ProducerPoolOptions) {
    let stalled = gate();
    const offered: string[] = [];
    const provider = beforeCommits((await under.setUp())(), async (bodies) => {
      offered.push(...bodies);
      await stalled.opened;
      if (bodies.includes('refused')) throw new Error('broker says no');
    });
    const app = await startApp({ provider, producers });
    const send = (body: string) =>
      app.send(output, body).then(
        () => 'sent',
        (error) => error.code ?? error.message,
      );
    const stall = () => {
      stalled = gate();
    };
    return { app, provider, offered, send, stall, resume: () => stalled.open() };
  }

  it('gives the broker no more than its size, and keeps the order of the rest', async () => {
    const { app, offered, send, resume } = await startStalled({ size: 3 });
    const bodies = Array.from({ length: 50 }, (_, index) => `m${index}`);
    const sends = Promise.all(bodies.map(send));
    await app.admin.stats(output);
    expect(offered).toEqual(['m0', 'm1', 'm2']);
    resume();
    expect(await sends).toEqual(Array(50).fill('sent'));
    expect(await bodiesIn(app, output)).toEqual(bodies);
  });

  it('tells an unknown outcome from a send that will never go out, and recovers its full size', async () => {
    const { app, provider, offered, send, stall, resume } = await startStalled({ size: 2, timeout: 50 });
    const commit = vi.spyOn(provider, 'commit');
    const outcomes = await Promise.all([...'abcd'].map(send));
    expect(outcomes).toEqual(['OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN', 'NOT_SENT', 'NOT_SENT']);
    expect(await send('e')).toBe('NOT_SENT');
    resume();
    await eventually(() => expect(commit.mock.settledResults).toMatchObject(Array(2).fill({ type: 'fulfilled' })));
    stall();
    expect(await Promise.all([...'fgh'].map(send))).toEqual(['OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN', 'NOT_SENT']);
    resume();
    await messagesIn(app, output, 4);
    expect(offered).toEqual([...'abfg']);
  });

  it('takes a producer back after a commit fails', async () => {
    const { send, resume } = await startStalled({ size: 1 });
    resume();
    expect(await Promise.all(['refused', 'a'].map(send))).toEqual(['broker says no', 'sent']);
  });

  it('refuses at once what would pass maxBytes, and has the room again afterwards', async () => {
    const { app, send, resume } = await startStalled({ size: 1, maxBytes: 25_000 });
    const large = 'x'.repeat(10_000);
    const accepted = Promise.all([large, large].map(send));
    await expect(app.send(output, large)).rejects.toMatchObject(withCode('NOT_SENT', 'producers.maxBytes'));
    resume();
    expect(await accepted).toEqual(['sent', 'sent']);
    expect(await Promise.all([large, large].map(send))).toEqual(['sent', 'sent']);
    expect(await send(large.repeat(3))).toBe('sent');
  });

  it('finishes the sends that wait when the app stops, and refuses new ones', async () => {
    const { app, offered, send, resume } = await startStalled({ size: 1 });
    const sends = Promise.all([...'abc'].map(send));
    const stopping = app.stop();
    await eventually(() => expect(app.transaction(() => {})).rejects.toMatchObject(withCode('NOT_RUNNING')));
    expect(await send('d')).toBe('NOT_RUNNING');
    resume();
    await stopping;
    expect([await sends, offered]).toEqual([Array(3).fill('sent'), [...'abc']]);
  });
});

it('counts properties towards the memory that unconfirmed sends may hold', async () => {
  const app = await startApp({ producers: { maxBytes: 10_000 } });
  const send = () => app.send(output, '', { properties: { note: 'x'.repeat(6000) } });
  expect(await Promise.allSettled([send(), send()])).toMatchObject([
    { status: 'fulfilled' },
    { reason: withCode('NOT_SENT', 'maxBytes') },
  ]);
});

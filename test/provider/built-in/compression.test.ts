import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { errorsOf, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { selectorOf } from '../../../src/selector/selector.js';
import { beanOn, inMemory } from '../../container/support.js';
import { drained, messagesIn, startApp } from '../../support/apps.js';
import { tempFolder } from '../../support/folders.js';
import { eventually } from '../../support/wait.js';
import { envelopeOf, outgoing, queueSpec } from '../rig.js';
import { storedBodies } from './stored-rows.js';

const large = { kind: 'large', text: 'é'.repeat(50_000) };

describe('compression', () => {
  it('keeps a large body compressed on disk, and leaves alone what is small or would not shrink', async () => {
    const [folder, work] = [tempFolder(), queue('work', { compressAbove: 100 })];
    const bodies = [large, 'x'.repeat(100), randomBytes(1000)];
    const first = await startApp({ provider: `file:${folder}` });
    for (const body of bodies) await first.send(work, body);
    await first.stop();
    const [packed, ...plain] = storedBodies(folder);
    expect([JSON.parse(gunzipSync(packed as Buffer).toString()), ...plain]).toEqual(bodies);
    const seen: unknown[] = [];
    await startApp({ provider: `file:${folder}`, beans: [beanOn(queue('work'), {}, (body) => void seen.push(body))] });
    await eventually(() => expect(seen).toEqual(bodies));
  });

  it('counts the compressed size in memory, while browsing and selectors see the body', async () => {
    const work = queue('work', { compressAbove: 100, quota: { bytes: 2_000, wait: 0 } });
    const app = await startApp();
    await app.send(work, large);
    expect((await app.admin.stats(work)).bytes).toBeLessThan(2_000);
    const { messages } = await app.admin.browse(work, { selector: "JMS_BEA_SELECT('jsonpath', '$.kind') = 'large'" });
    expect(messages.map(({ body, bytes }) => [body, bytes.toString()])).toEqual([[large, JSON.stringify(large)]]);
  });

  it('holds a body to maxBodySize before it is compressed', async () => {
    const sending = (await startApp()).send(queue('work', { compressAbove: 0, maxBodySize: 1000 }), large);
    await expect(sending).rejects.toMatchObject({ code: 'MESSAGE_TOO_LARGE' });
  });

  const bomb = gzipSync(Buffer.alloc(5_000_000, 'x'));
  const unitOfWork = { name: 'u', sequence: 1, last: true };

  it.for([
    { what: 'a body that expands past maxBodySize', payload: bomb, code: 'MESSAGE_TOO_LARGE' },
    { what: 'a part that does', payload: bomb, unitOfWork, code: 'MESSAGE_TOO_LARGE' },
    { what: 'damaged gzip', payload: bomb.subarray(0, 30), code: 'INVALID_BODY' },
  ])('parks $what, and never expands it for whoever looks', async ({ payload, unitOfWork, code }) => {
    const [provider, work] = [await inMemory(), queue('work', { maxBodySize: 100_000, unitOfWork: true })];
    const seen: unknown[] = [];
    const app = await startApp({ provider, beans: [beanOn(work, {}, (body) => void seen.push(body))] });
    await provider.commit([outgoing(queueSpec('work'), 'bomb', { payload, compression: 'gzip', unitOfWork })], []);
    const [parked] = await messagesIn(app, 'work.errors', 1);
    await drained(app, work);
    expect([seen, parked?.failure?.reason, parked?.failure?.error.code]).toEqual([[], 'invalid', code]);
    const received = await (await app.createSession().createConsumer(errorsOf(work))).receive();
    for (const body of [parked?.body, parked?.bytes, received?.body])
      expect(Buffer.isBuffer(body) && body.includes(payload)).toBe(true);
  });

  it('expands no more than 16 MiB for a selector', () => {
    const selector = selectorOf("JMS_BEA_SELECT('jsonpath', '$.kind') = 'large'");
    const matches = (size: number) => {
      const payload = gzipSync(JSON.stringify({ kind: 'large', text: 'x'.repeat(size) }), { level: 1 });
      return selector?.matches(envelopeOf('m', { payload, compression: 'gzip', contentType: 'application/json' }));
    };
    expect([matches(1000), matches(2 ** 24)]).toEqual([true, false]);
  });
});

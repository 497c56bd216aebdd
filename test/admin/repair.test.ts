import { queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { fail, range } from '../container/support.js';
import { runProgram } from '../crash/program.js';
import { beanOn, beforeCommits, bodiesIn, input, output, withCode } from '../session/fixtures.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { builtInProviders, providers } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import { allBodies, refuse, sendRange, startOn } from './support.js';

const orders = queue('orders', { schema: z.object({ quantity: z.number().positive(), at: z.date() }) });
const ordered = queue('ordered', { unitOfOrder: (n) => `unit ${Number(n) % 2}` });

describe.each(providers)('repairs on $name', (under) => {
  it('moves what is selected, with its id and properties, and purges by search', async () => {
    const app = await startOn(under, { destinations: [output] });
    const ids = await sendRange(app, input, 6);
    await app.send(input, 'A Needle');
    expect(await app.admin.move('in', 'out', { selector: 'n >= 4' })).toBe(2);
    expect(await messagesIn(app, 'out', 2)).toMatchObject([4, 5].map((n) => ({ id: ids[n], properties: { n } })));
    expect(await app.admin.purge('in', { search: 'needle' })).toBe(1);
    const { id, at } = (await app.admin.browse('in')).messages[2] ?? fail();
    expect(await app.admin.purge('in', { id, at })).toBe(1);
    expect(await app.admin.purge('in', { id, at })).toBe(0);
    expect(await bodiesIn(app, 'in')).toEqual([0, 1, 3]);
    await expect(app.admin.move('in', 'in')).rejects.toMatchObject(withCode('INVALID_OPTION', 'same'));
    await expect(app.admin.move('in', 'otu')).rejects.toMatchObject(withCode('UNKNOWN_DESTINATION', 'otu'));
  });

  it('moves to every subscription of a topic, and refuses a topic that has none', async () => {
    const seen: unknown[] = [];
    const news = topic('news');
    const beans = ['a', 'b'].map((subscription) => beanOn(news, (n) => void seen.push(n), { subscription }));
    const app = await startOn(under, { beans, destinations: [topic('unread')] });
    await sendRange(app, input, 2);
    for (const unread of ['unread', topic('undeclared')])
      await expect(app.admin.move('in', unread)).rejects.toMatchObject(withCode('INVALID_OPTION', 'no subscription'));
    expect(await app.admin.move('in', news)).toBe(2);
    await eventually(() => expect(seen.toSorted()).toEqual([0, 0, 1, 1]));
  });

  it('moves from another provider into units of order, also a message whose delay is over', async () => {
    const seen: unknown[] = [];
    const local = queue('local', { provider: `file:${tempFolder()}` });
    const bean = beanOn(ordered, (n, { message }) => void seen.push(`${message.unitOfOrder}: ${n}`));
    const app = await startOn(under, { beans: [bean], destinations: [local] });
    await sendRange(app, local, 3);
    await app.send(local, 3, { delay: 1 });
    await messagesIn(app, local, 4);
    expect(await app.admin.move('local', 'ordered')).toBe(4);
    await eventually(() => expect(seen.toSorted()).toEqual(['unit 0: 0', 'unit 0: 2', 'unit 1: 1', 'unit 1: 3']));
    await drained(app, local);
  });

  it('replays an edited body once the schema accepts it, and until then leaves the message in place', async () => {
    const seen: unknown[] = [];
    const app = await startOn(under, { beans: [beanOn(orders, (order) => void seen.push(order))] });
    const ids = [await app.send(queue('orders'), { quantity: -1 }), await app.send(queue('orders'), { quantity: -2 })];
    const before = await messagesIn(app, 'orders.errors', 2);
    for (const edit of [{ body: { quantity: 0, at: new Date(0) } }, { bytes: '{"quantity":0}' }, { bytes: '{' }])
      await expect(app.admin.replay('orders.errors', { id: ids[0], ...edit })).rejects.toMatchObject({
        code: 'INVALID_BODY',
      });
    expect(await bodiesIn(app, 'orders.errors')).toEqual(before.map(({ body }) => body));
    expect(await app.admin.replay('orders.errors', { id: ids[0], body: { quantity: 1, at: new Date(1) } })).toBe(1);
    const bytes = '{"quantity":2,"at":"1970-01-01T00:00:00.002Z"}';
    expect(await app.admin.replay('orders.errors', { id: ids[1], bytes })).toBe(1);
    await eventually(() => expect(seen).toEqual([1, 2].map((quantity) => ({ quantity, at: new Date(quantity) }))));
    await drained(app, 'orders.errors');
  });

  it('groups failures by cause, and browses and replays one group', async () => {
    let isMended = false;
    const seen: unknown[] = [];
    const handle = (n: unknown) => (isMended ? void seen.push(n) : refuse(n === 2 ? 'declined' : `no item ${n}`));
    const app = await startOn(under, { beans: [beanOn(input, handle)] });
    await sendRange(app, input, 4);
    await messagesIn(app, 'in.errors', 4);
    const { groups, examined } = await app.admin.failures('in.errors');
    expect({ groups, examined }).toMatchObject({
      examined: 4,
      groups: [
        { count: 3, origin: 'in', reason: 'business' },
        { count: 1, error: { message: 'declined' } },
      ],
    });
    const cause = groups[0]?.cause;
    expect((await allBodies(app, 'in.errors', { cause, limit: 2 })).toSorted()).toEqual([0, 1, 3]);
    expect(await allBodies(app, 'in.errors', { search: 'DECLINED' })).toEqual([2]);
    isMended = true;
    expect(await app.admin.replay('in.errors', { cause })).toBe(3);
    await eventually(() => expect(seen.toSorted()).toEqual([0, 1, 3]));
    expect(await bodiesIn(app, 'in.errors')).toEqual([2]);
  });

  it('loses nothing when a move is ended by its signal, or by a commit that fails', async () => {
    let isBroken = false;
    const provider = beforeCommits((await under.setUp())(), (bodies) => isBroken && bodies.length > 0 && fail());
    const app = await startApp({ provider, destinations: [output] });
    await sendRange(app, input, 1_100);
    const stop = new AbortController();
    const moving = app.admin.move('in', 'out', { signal: stop.signal, onProgress: () => stop.abort('enough') });
    await expect(moving).rejects.toBe('enough');
    isBroken = true;
    await expect(app.admin.move('in', 'out')).rejects.toThrow('broken');
    const left = await allBodies(app, 'in');
    expect(left.length).toBeGreaterThan(0);
    expect([...(await allBodies(app, 'out')), ...left]).toEqual(range(1_100));
  });

  it('sends written-out bodies that pass the schema', async () => {
    const app = await startOn(under, { destinations: [orders, output] });
    await expect(app.admin.send('orders', '{"quantity":0}')).rejects.toMatchObject({ code: 'INVALID_BODY' });
    const id = await app.admin.send('orders', '{"quantity":1,"at":"1970-01-01T00:00:00.000Z"}', { type: 'test' });
    expect(await messagesIn(app, orders, 1)).toMatchObject([{ id, type: 'test', body: { at: new Date(0) } }]);
    await app.admin.send('out', 'plain words');
    expect(await bodiesIn(app, 'out')).toEqual(['plain words']);
  });
});

describe.each(builtInProviders)('a move on $name', (under) => {
  it("keeps a sender's delay", async () => {
    const app = await startOn(under, { destinations: [output] });
    await app.send(input, 1, { delay: '1h' });
    expect(await app.admin.move('in', 'out')).toBe(1);
    expect(await app.admin.stats('out')).toMatchObject({ current: 0, pending: 1 });
  });
});

it('neither loses nor repeats a message when the process is killed during a move', async () => {
  const folder = tempFolder();
  const before = await startApp({ provider: `file:${folder}` });
  await sendRange(before, input, 5_000);
  await before.stop();
  expect(await runProgram('mover', folder).ended).toBe('SIGKILL');
  const app = await startApp({ provider: `file:${folder}` });
  const [moved, left] = [await allBodies(app, 'out'), await allBodies(app, 'in')];
  expect(Math.min(moved.length, left.length)).toBeGreaterThan(0);
  expect([...moved, ...left]).toEqual(range(5_000));
});

import { expect, it, onTestFinished } from 'vitest';
import { subscriptionSpec } from '../../src/core/destination-spec.js';
import { summarize } from '../../src/provider/built-in/entry.js';
import { Batch, type Row, type Rows } from '../../src/provider/built-in/store.js';
import { envelopeOf, queueSpec, topicSpec } from './rig.js';
import { comparable, samples } from './samples.js';
import { type StoreUnderTest, testHost } from './stores.js';

function row(seq: number, fields: Partial<Row> = {}): Row {
  const envelope = envelopeOf(`m${seq}`);
  return { seq, queue: 'work', envelope, due: undefined, attempts: 0, deliveries: 0, claimed: false, ...fields };
}

const rows = (...seqs: number[]) => seqs.map((seq) => row(seq));

/** By `seq`, with each payload as its bytes, since text may come back in either form. */
function plain(given: Rows | Row[]) {
  const entries = Array.isArray(given) ? given.map((each) => [each.seq, each] as const) : [...given];
  return new Map(entries.map(([seq, each]) => [seq, { ...each, envelope: comparable([each.envelope]) }]));
}

/** What every store of the built-in broker must do. */
export function storeContract(underTest: StoreUnderTest) {
  async function start() {
    const create = underTest.setUp();
    let store = create();
    onTestFinished(() => store.close());
    return {
      found: await store.open(testHost()),
      identity: () => store.identity,
      decisions: async () => new Set(await store.decisions()),
      write: ({ now = 0, ...fields }: Partial<Batch>) => store.write(Object.assign(new Batch(now), fields)),
      remembered: async (now: number, ...keys: string[]) => new Set(await store.remembered(keys, now)),
      read: (...seqs: number[]) => store.read(seqs),
      scan: (after = 0, limit = 1000) => store.scan(after, limit),
      seqs: async (after = 0, limit = 1000) => (await store.scan(after, limit)).map(({ seq }) => seq),
      async reopen() {
        await store.close();
        store = create();
        return store.open(testHost());
      },
    };
  }

  it('starts empty', async () => {
    const store = await start();
    expect([store.found, await store.scan(), await store.read(1)]).toEqual([[], [], new Map()]);
  });

  it('keeps the latest settings saved under each name', async () => {
    const store = await start();
    const audit = subscriptionSpec(topicSpec('news', { ordered: true }), 'audit', true);
    const work = queueSpec('work', { sort: [{ property: 'n' }], quota: { bytes: 5 }, expiresTo: queueSpec('old') });
    await store.write({ destinations: [queueSpec('work'), audit] });
    await store.write({ destinations: [work] });
    expect(new Set(await store.reopen())).toEqual(new Set([work, audit]));
  });

  it('has an identity of its own, which it keeps', async () => {
    const [store, other] = [await start(), await start()];
    const identity = store.identity();
    await store.reopen();
    expect(store.identity()).toBe(identity);
    expect(other.identity()).not.toBe(identity);
  });

  it('drops the destinations named, even one saved in the same batch, and leaves their rows', async () => {
    const store = await start();
    await store.write({ destinations: [queueSpec('work'), queueSpec('kept')], put: rows(1) });
    await store.write({ destinations: [queueSpec('brief')], dropped: ['work', 'brief', 'unknown'] });
    expect([await store.reopen(), await store.seqs()]).toEqual([[queueSpec('kept')], [1]]);
  });

  it('keeps decisions until they are forgotten', async () => {
    const store = await start();
    const [a, b, c] = [
      { id: 'a', resources: ['orders', `it's "é"`] },
      { id: 'b', resources: [] },
      { id: 'c', resources: ['orders'] },
    ];
    expect(await store.decisions()).toEqual(new Set());
    await store.write({ decide: [a, b] });
    await store.reopen();
    expect(await store.decisions()).toEqual(new Set([a, b]));
    await store.write({ decide: [a, a, c], forget: ['b', 'c', 'unknown'] });
    await store.reopen();
    expect(await store.decisions()).toEqual(new Set([a]));
  });

  it('keeps a compressed body, and a part that is held for its unit of work', async () => {
    const store = await start();
    const unitOfWork = { name: 'it\'s "held":', sequence: 2, last: true };
    const held = { ...unitOfWork, id: 'p\0' };
    const payload = Buffer.from('1f8b00', 'hex');
    const put = [
      row(1, { envelope: envelopeOf('p', { unitOfWork }), due: 70, held }),
      row(2, { envelope: envelopeOf('whole', { unitOfWork, properties: { held: 'no' } }), due: 70 }),
      row(3, { envelope: envelopeOf('small', { payload, contentType: 'application/json', compression: 'gzip' }) }),
    ];
    await store.write({ put });
    await store.reopen();
    expect(plain(await store.read(1, 2, 3))).toEqual(plain(put));
    expect((await store.scan()).map((summary) => summary.held)).toEqual([held, undefined, undefined]);
  });

  it('keeps awkward text in every field, and times that are not whole', async () => {
    const store = await start();
    const texts = ['a\0b', '"quoted"', '"', "'; --", '\\', '\\u0000', '{a,b}', 'NULL', '$1', ' ', '\uFEFF🫘'];
    const put = texts.map((text, index) => {
      const firstError = { name: 'Error', message: `${text} and half a pair: \ud83e` };
      const fields = { unitOfOrder: text, type: text, firstError, timestamp: 0.25, expiration: 1_700_000_000_000.125 };
      return row(index + 1, { envelope: envelopeOf(text, fields), due: 1_700_000_000_000.5 });
    });
    const putOnce = put.map((each) => ({ key: each.envelope.id, until: 0.5, rows: [each] }));
    expect((await store.write({ putOnce })).duplicates).toEqual(texts.map(() => false));
    await store.reopen();
    expect((await store.write({ putOnce, now: 0.25 })).duplicates).toEqual(texts.map(() => true));
    expect(plain(await store.read(...put.map(({ seq }) => seq)))).toEqual(plain(put));
    expect(await store.scan()).toEqual(put.map(summarize));
  });

  it('keeps every field of a row and every kind of payload', async () => {
    const store = await start();
    const fields = { queue: '007', due: 4_102_444_800_001, attempts: 3, deliveries: 5, claimed: true };
    const put = samples.map((envelope, index) => row(2 ** 40 + index, { ...fields, envelope }));
    await store.write({ put });
    await store.reopen();
    const read = [...(await store.read(...put.map(({ seq }) => seq))).values()];
    expect(comparable(read.map(({ envelope }) => envelope))).toEqual(comparable(samples));
    for (const each of read) expect(each).toMatchObject(fields);
    const sizes = samples.map(({ payload }) => Buffer.from(payload).length);
    expect((await store.scan()).map(({ size }) => size)).toEqual(sizes);
  });

  it('summarizes a row without its body', async () => {
    const store = await start();
    const envelope = envelopeOf('a', { payload: 'é', priority: 7, expiration: 99, unitOfOrder: '01' });
    await store.write({ put: [row(1, { envelope, due: 50, claimed: true }), row(2)] });
    expect(await store.scan()).toEqual([
      { seq: 1, queue: 'work', priority: 7, size: 2, due: 50, expiration: 99, unit: '01', claimed: true },
      { seq: 2, queue: 'work', priority: 4, size: 2, claimed: false },
    ]);
  });

  it('scans in order and in pages, however the rows were written', async () => {
    const store = await start();
    await store.write({ put: rows(10, 2, 30, 4) });
    expect([await store.seqs(0, 3), await store.seqs(10, 3), await store.seqs(30, 3)]).toEqual([[2, 4, 10], [30], []]);
  });

  it('writes batches of every size', async () => {
    const store = await start();
    let last = 0;
    for (const size of [0, 1, 7, 8, 9, 31, 32, 33, 41, 500]) {
      await store.write({ put: Array.from({ length: size }, () => row(++last)) });
    }
    expect(await store.seqs()).toEqual(Array.from({ length: last }, (_, index) => index + 1));
  });

  it('reads and removes exactly the rows named, in any order, with gaps and repeats', async () => {
    const store = await start();
    await store.write({ put: rows(1, 2, 3, 4, 5, 9, 10, 11) });
    expect(plain(await store.read(11, 2, 2, 4, 7, 9))).toEqual(plain(rows(2, 4, 9, 11)));
    await store.write({ remove: [11, 1, 2, 2, 4, 7, 9] });
    await store.reopen();
    expect(await store.seqs()).toEqual([3, 5, 10]);
  });

  it('replaces a row, with the last version in a batch winning', async () => {
    const store = await start();
    await store.write({ put: [row(1, { due: 5 })] });
    await store.write({ put: [row(1, { attempts: 1 }), row(1, { attempts: 2 })] });
    expect(plain(await store.read(1))).toEqual(plain([row(1, { attempts: 2 })]));
    const other = row(1, { queue: 'other', envelope: envelopeOf('new', { priority: 1, unitOfOrder: 'u' }) });
    await store.write({ put: [other] });
    expect(plain(await store.read(1))).toEqual(plain([other]));
  });

  it('returns the rows it claims, and keeps claims until they are taken back', async () => {
    const store = await start();
    await store.write({ put: rows(1, 2, 3) });
    const { claimed } = await store.write({ claim: [3, 1, 8] });
    expect(plain(claimed)).toEqual(plain([1, 3].map((seq) => row(seq, { claimed: true }))));
    await store.write({ unclaim: [1, 9] });
    await store.reopen();
    expect((await store.scan()).map((summary) => summary.claimed)).toEqual([false, false, true]);
  });

  it('applies a batch in the order of its fields', async () => {
    const store = await start();
    const { claimed } = await store.write({
      put: [row(1, { claimed: true }), row(2), row(3)],
      putOnce: [{ key: 'k', until: 1, rows: rows(4) }],
      unclaim: [1, 2],
      claim: [2, 3, 4],
      remove: [3],
    });
    expect(new Set(claimed.keys())).toEqual(new Set([2, 3, 4]));
    expect((await store.scan()).map((each) => `${each.seq} ${each.claimed}`)).toEqual(['1 false', '2 true', '4 true']);
  });

  it('writes all the rows of a new key and none of a repeated one', async () => {
    const store = await start();
    const once = (key: string, ...seqs: number[]) => ({ key, until: 10, rows: rows(...seqs) });
    const putOnce = [once('a', 1, 2), once('a', 3, 4), once('b'), once('b', 5), once('A', 6), once('a\0x', 7)];
    expect((await store.write({ putOnce })).duplicates).toEqual([false, true, false, true, false, false]);
    expect(await store.seqs()).toEqual([1, 2, 6, 7]);
  });

  it('remembers a key until its time, which a duplicate does not extend', async () => {
    const store = await start();
    const isDuplicate = async (now: number) =>
      (await store.write({ now, putOnce: [{ key: 'a', until: now + 100, rows: [] }] })).duplicates[0];
    expect(await isDuplicate(0)).toBe(false);
    await store.reopen();
    expect([await isDuplicate(99), await isDuplicate(100), await isDuplicate(199)]).toEqual([true, false, true]);
  });

  it('says which keys it remembers at a time', async () => {
    const store = await start();
    await store.write({ putOnce: ['a', '"b\0'].map((key, index) => ({ key, until: 10 + index, rows: [] })) });
    const at = (now: number) => store.remembered(now, 'a', '"b\0', 'unknown');
    expect([await at(9), await at(10), await at(11)]).toEqual([new Set(['a', '"b\0']), new Set(['"b\0']), new Set()]);
    expect(await store.remembered(0)).toEqual(new Set());
  });

  it('keeps a long-lived key while short-lived ones come and go', async () => {
    const store = await start();
    const long = { key: 'long', until: 1000, rows: [] };
    await store.write({ putOnce: [long] });
    for (let now = 1; now < 30; now++)
      await store.write({ now, putOnce: [{ key: `k${now}`, until: now + 1, rows: [] }] });
    expect((await store.write({ now: 999, putOnce: [long] })).duplicates).toEqual([true]);
  });
}

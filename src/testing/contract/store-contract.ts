import assert from 'node:assert/strict';
import { subscriptionSpec } from '../../core/destination-spec.js';
import { summarize } from '../../provider/built-in/entry.js';
import type { PutOnce, Row, Rows, Store } from '../../provider/built-in/store.js';
import { assertHas, assertSame } from './assertions.js';
import { type ContractCase, casesOf, checkUnderTest, type DefineCase, type OnEnd } from './cases.js';
import { envelopeOf, queueSpec, topicSpec } from './rig.js';
import { comparable, samples } from './samples.js';
import { StoreRig } from './store-rig.js';

function row(seq: number, fields: Partial<Row> = {}): Row {
  const envelope = envelopeOf(`m${seq}`);
  return { seq, queue: 'work', envelope, due: undefined, attempts: 0, deliveries: 0, claimed: false, ...fields };
}

const rows = (...seqs: number[]): Row[] => seqs.map((seq) => row(seq));

/** By `seq`, with each payload as its bytes, since text may come back in either form. */
function plain(given: Rows | Row[]): Map<number, object> {
  const entries = Array.isArray(given) ? given.map((each) => [each.seq, each] as const) : [...given];
  return new Map(entries.map(([seq, each]) => [seq, { ...each, envelope: comparable([each.envelope]) }]));
}

export interface StoreUnderTest {
  /** Makes empty storage, for one case. Each call of the result is a store on it, as after a restart. */
  setUp(onEnd: OnEnd): (() => Store) | Promise<() => Store>;
}

/** What every store of the built-in broker must do. */
export function storeContract(underTest: StoreUnderTest): ContractCase[] {
  checkUnderTest('storeContract()', underTest);
  return casesOf('store', storeCases, (onEnd) => async () => {
    const rig = new StoreRig(await underTest.setUp(onEnd));
    onEnd(() => rig.close());
    await rig.open();
    return rig;
  });
}

function storeCases(it: DefineCase<() => Promise<StoreRig>>): void {
  it('starts empty', async (start) => {
    const store = await start();
    assertSame([store.found, await store.scan(), await store.read(1)], [[], [], new Map()]);
  });

  it('keeps the latest settings saved under each name', async (start) => {
    const store = await start();
    const audit = subscriptionSpec(topicSpec('news', { ordered: true }), 'audit', true);
    const work = queueSpec('work', { sort: [{ property: 'n' }], quota: { bytes: 5 }, expiresTo: queueSpec('old') });
    await store.write({ destinations: [queueSpec('work'), audit] });
    await store.write({ destinations: [work] });
    assertSame(new Set(await store.reopen()), new Set([work, audit]));
  });

  it('has an identity of its own, which it keeps', async (start) => {
    const [store, other] = [await start(), await start()];
    const identity = store.identity();
    await store.reopen();
    assert.equal(store.identity(), identity);
    assert.notEqual(other.identity(), identity);
  });

  it('drops the destinations named, even one saved in the same batch, and leaves their rows', async (start) => {
    const store = await start();
    await store.write({ destinations: [queueSpec('work'), queueSpec('kept')], put: rows(1) });
    await store.write({ destinations: [queueSpec('brief')], dropped: ['work', 'brief', 'unknown'] });
    assertSame([await store.reopen(), await store.seqs()], [[queueSpec('kept')], [1]]);
  });

  it('keeps decisions until they are forgotten', async (start) => {
    const store = await start();
    const [a, b, c] = [
      { id: 'a', resources: ['orders', `it's "é"`] },
      { id: 'b', resources: [] },
      { id: 'c', resources: ['orders'] },
    ];
    assertSame(await store.decisions(), new Set());
    await store.write({ decide: [a, b] });
    await store.reopen();
    assertSame(await store.decisions(), new Set([a, b]));
    await store.write({ decide: [a, a, c], forget: ['b', 'c', 'unknown'] });
    await store.reopen();
    assertSame(await store.decisions(), new Set([a]));
  });

  it('keeps the latest logbook of each client until it is deleted', async (start) => {
    const store = await start();
    const [first, second] = [
      { used: 1, runs: [1, 1] },
      { used: 2, runs: [1, 4, 6, 9] },
    ];
    assertSame(await store.logbooks(), new Map());
    await store.write({ logbooks: new Map(Object.entries({ a: first, b: first, c: first })) });
    assertSame(await store.logbooks(), new Map(Object.entries({ a: first, b: first, c: first })));
    await store.write({ logbooks: new Map(Object.entries({ a: second, b: undefined, unknown: undefined })) });
    await store.reopen();
    assertSame(await store.logbooks(), new Map(Object.entries({ a: second, c: first })));
  });

  it('keeps a logbook as it is, under any name, with the rest of its batch', async (start) => {
    const store = await start();
    const long = Array.from({ length: 2000 }, (_, index) => 2 ** 53 - 2000 + index);
    const names = ['a', 'A', '007', `it's "é"`, '\\', '{a,b}', 'NULL', 'user\nclient', '🫘'];
    const logbooks = new Map(
      names.map((name, index) => [name, { used: 1_700_000_000_000.5 + index, runs: long.slice(0, index * 250) }]),
    );
    await store.write({ logbooks, put: rows(1, 2), remove: [1] });
    await store.reopen();
    assertSame([await store.logbooks(), await store.seqs()], [logbooks, [2]]);
  });

  it('keeps a compressed body, and a part that is held for its unit of work', async (start) => {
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
    assertSame(plain(await store.read(1, 2, 3)), plain(put));
    assertSame(
      (await store.scan()).map((summary) => summary.held),
      [held, undefined, undefined],
    );
  });

  it('keeps awkward text in every field, and times that are not whole', async (start) => {
    const store = await start();
    const texts = ['a\0b', '"quoted"', '"', "'; --", '\\', '\\u0000', '{a,b}', 'NULL', '$1', ' ', '\uFEFF🫘'];
    const put = texts.map((text, index) => {
      const firstError = { name: 'Error', message: `${text} and half a pair: \ud83e` };
      const fields = { unitOfOrder: text, type: text, firstError, timestamp: 0.25, expiration: 1_700_000_000_000.125 };
      return row(index + 1, { envelope: envelopeOf(text, fields), due: 1_700_000_000_000.5 });
    });
    const putOnce = put.map((each) => ({ key: each.envelope.id, until: 0.5, rows: [each] }));
    assertSame(
      (await store.write({ putOnce })).duplicates,
      texts.map(() => false),
    );
    await store.reopen();
    assertSame(
      (await store.write({ putOnce, now: 0.25 })).duplicates,
      texts.map(() => true),
    );
    assertSame(plain(await store.read(...put.map(({ seq }) => seq))), plain(put));
    assertSame(await store.scan(), put.map(summarize));
  });

  it('keeps every field of a row and every kind of payload', async (start) => {
    const store = await start();
    const fields = { queue: '007', due: 4_102_444_800_001, attempts: 3, deliveries: 5, claimed: true };
    const put = samples.map((envelope, index) => row(2 ** 40 + index, { ...fields, envelope }));
    await store.write({ put });
    await store.reopen();
    const read = [...(await store.read(...put.map(({ seq }) => seq))).values()];
    assertSame(comparable(read.map(({ envelope }) => envelope)), comparable(samples));
    for (const each of read) assertHas(each, fields);
    const sizes = samples.map(({ payload }) => Buffer.from(payload).length);
    assertSame(
      (await store.scan()).map(({ size }) => size),
      sizes,
    );
  });

  it('summarizes a row without its body', async (start) => {
    const store = await start();
    const envelope = envelopeOf('a', { payload: 'é', priority: 7, expiration: 99, unitOfOrder: '01' });
    await store.write({ put: [row(1, { envelope, due: 50, claimed: true }), row(2)] });
    assertSame(await store.scan(), [
      { seq: 1, queue: 'work', priority: 7, size: 2, due: 50, expiration: 99, unit: '01', claimed: true },
      { seq: 2, queue: 'work', priority: 4, size: 2, claimed: false },
    ]);
  });

  it('scans in order and in pages, however the rows were written', async (start) => {
    const store = await start();
    await store.write({ put: rows(10, 2, 30, 4) });
    assertSame([await store.seqs(0, 3), await store.seqs(10, 3), await store.seqs(30, 3)], [[2, 4, 10], [30], []]);
  });

  it('writes batches of every size', async (start) => {
    const store = await start();
    let last = 0;
    for (const size of [0, 1, 7, 8, 9, 31, 32, 33, 41, 500]) {
      await store.write({ put: Array.from({ length: size }, () => row(++last)) });
    }
    assertSame(
      await store.seqs(),
      Array.from({ length: last }, (_, index) => index + 1),
    );
  });

  it('reads and removes exactly the rows named, in any order, with gaps and repeats', async (start) => {
    const store = await start();
    await store.write({ put: rows(1, 2, 3, 4, 5, 9, 10, 11) });
    assertSame(plain(await store.read(11, 2, 2, 4, 7, 9)), plain(rows(2, 4, 9, 11)));
    await store.write({ remove: [11, 1, 2, 2, 4, 7, 9] });
    await store.reopen();
    assertSame(await store.seqs(), [3, 5, 10]);
  });

  it('replaces a row, with the last version in a batch winning', async (start) => {
    const store = await start();
    await store.write({ put: [row(1, { due: 5 })] });
    await store.write({ put: [row(1, { attempts: 1 }), row(1, { attempts: 2 })] });
    assertSame(plain(await store.read(1)), plain([row(1, { attempts: 2 })]));
    const other = row(1, { queue: 'other', envelope: envelopeOf('new', { priority: 1, unitOfOrder: 'u' }) });
    await store.write({ put: [other] });
    assertSame(plain(await store.read(1)), plain([other]));
  });

  it('returns the rows it claims, and keeps claims until they are taken back', async (start) => {
    const store = await start();
    await store.write({ put: rows(1, 2, 3) });
    const { claimed } = await store.write({ claim: [3, 1, 8] });
    assertSame(plain(claimed), plain([1, 3].map((seq) => row(seq, { claimed: true }))));
    await store.write({ unclaim: [1, 9] });
    await store.reopen();
    assertSame(
      (await store.scan()).map((summary) => summary.claimed),
      [false, false, true],
    );
  });

  it('applies a batch in the order of its fields', async (start) => {
    const store = await start();
    const { claimed } = await store.write({
      put: [row(1, { claimed: true }), row(2), row(3)],
      putOnce: [{ key: 'k', until: 1, rows: rows(4) }],
      unclaim: [1, 2],
      claim: [2, 3, 4],
      remove: [3],
    });
    assertSame(new Set(claimed.keys()), new Set([2, 3, 4]));
    assertSame(
      (await store.scan()).map((each) => `${each.seq} ${each.claimed}`),
      ['1 false', '2 true', '4 true'],
    );
  });

  it('writes all the rows of a new key and none of a repeated one', async (start) => {
    const store = await start();
    const once = (key: string, ...seqs: number[]): PutOnce => ({ key, until: 10, rows: rows(...seqs) });
    const putOnce = [once('a', 1, 2), once('a', 3, 4), once('b'), once('b', 5), once('A', 6), once('a\0x', 7)];
    assertSame((await store.write({ putOnce })).duplicates, [false, true, false, true, false, false]);
    assertSame(await store.seqs(), [1, 2, 6, 7]);
  });

  it('remembers a key until its time, which a duplicate does not extend', async (start) => {
    const store = await start();
    const isDuplicate = async (now: number): Promise<boolean | undefined> =>
      (await store.write({ now, putOnce: [{ key: 'a', until: now + 100, rows: [] }] })).duplicates[0];
    assert.equal(await isDuplicate(0), false);
    await store.reopen();
    assertSame([await isDuplicate(99), await isDuplicate(100), await isDuplicate(199)], [true, false, true]);
  });

  it('says which keys it remembers at a time', async (start) => {
    const store = await start();
    await store.write({ putOnce: ['a', '"b\0'].map((key, index) => ({ key, until: 10 + index, rows: [] })) });
    const at = (now: number): Promise<Set<string>> => store.remembered(now, 'a', '"b\0', 'unknown');
    assertSame([await at(9), await at(10), await at(11)], [new Set(['a', '"b\0']), new Set(['"b\0']), new Set()]);
    assertSame(await store.remembered(0), new Set());
  });

  it('keeps a long-lived key while short-lived ones come and go', async (start) => {
    const store = await start();
    const long = { key: 'long', until: 1000, rows: [] };
    await store.write({ putOnce: [long] });
    for (let now = 1; now < 30; now++)
      await store.write({ now, putOnce: [{ key: `k${now}`, until: now + 1, rows: [] }] });
    assertSame((await store.write({ now: 999, putOnce: [long] })).duplicates, [true]);
  });
}

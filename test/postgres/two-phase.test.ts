import {
  type AppOptions,
  BeanpostError,
  type Branch,
  currentTransaction,
  queue,
  type TwoPhaseResource,
} from 'beanpost';
import { postgres } from 'beanpost/postgres';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range, rejectionOf } from '../container/support.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { ownPostgres, sharedPostgres } from '../support/postgres.js';
import { fileProvider, rabbitMqProviders } from '../support/providers.js';
import { eventually, gate } from '../support/wait.js';
import { aroundCommit, bodiesOf, done, intercept, jobs, poolOn, redelivery, shop, statementsOn } from './support.js';

const twoPhase = { twoPhase: true };

function startDurable(options: AppOptions = {}) {
  return startApp({ provider: `file:${tempFolder()}`, destinations: [done], ...options });
}

/** A resource as a user would write one. `before` is told of each step, and may fail it. */
function notebook(name: string, before: (step: string) => unknown = () => {}) {
  const prepared = new Map<string, string[]>();
  const lines: string[] = [];
  const resource: TwoPhaseResource<Branch & { draft: string[] }> = {
    open: async () => name,
    async begin({ id }) {
      const draft: string[] = [];
      return {
        draft,
        async prepare() {
          await before('prepare');
          prepared.set(id, draft);
        },
        commit: async () => (prepared.has(id) ? resource.commit(id) : void lines.push(...draft)),
        rollback: () => resource.rollback(id),
      };
    },
    recover: async (prefix) => [...prepared.keys()].filter((id) => id.startsWith(prefix)),
    async commit(id) {
      await before('commit');
      lines.push(...(prepared.get(id) ?? []));
      prepared.delete(id);
    },
    async rollback(id) {
      await before('rollback');
      prepared.delete(id);
    },
  };
  return {
    resource,
    prepared,
    lines,
    write: (line: string) => currentTransaction()?.branchOf(resource).draft.push(line),
  };
}

describe.runIf(sharedPostgres)('two-phase commit with PostgreSQL', () => {
  it('commits two databases with the message, and keeps nothing of an attempt that one refuses to prepare', async () => {
    const [a, b] = await Promise.all([shop(twoPhase), shop(twoPhase)]);
    await b.sql('CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
    const worker = beanOn(jobs, { resources: [a.db, b.db], redelivery }, async (_, { send, message }) => {
      const attempt = `attempt ${message.deliveryCount}`;
      await Promise.all([a.add(attempt), b.add(attempt), send(done, attempt)]);
      if (message.deliveryCount === 1) await b.db.query('INSERT INTO once VALUES (1), (1)');
      if (message.deliveryCount === 2) await a.db.query('SELECT 1 / 0').catch(() => {});
      return attempt;
    });
    const app = await startDurable({ beans: [worker] });
    const kept = [await app.request(jobs, 1)];
    expect(kept).toEqual(['attempt 3']);
    expect([await a.items(), await b.items(), bodiesOf(await messagesIn(app, done, 1))]).toEqual([kept, kept, kept]);
    expect([await a.prepared(), await b.prepared()]).toEqual([[], []]);
  });

  it('takes one phase for a lone resource, and leaves out one that was not used', async () => {
    const [a, b] = await Promise.all([shop(twoPhase), shop(twoPhase)]);
    const [onA, onB] = [statementsOn(a.pool), statementsOn(b.pool)];
    const verbs = (statements: string[]) => statements.splice(0).map((text) => /^[A-Z]+( PREPARED)?/.exec(text)?.[0]);
    const app = await startDurable();
    await app.transaction({ resources: [a.db, b.db] }, () => a.add('alone'));
    expect(verbs(onA)).toEqual(['BEGIN', 'INSERT', 'COMMIT']);
    expect(verbs(onB)).toEqual(['BEGIN', 'ROLLBACK']);
    await app.transaction({ resources: [a.db] }, ({ send }) => Promise.all([a.add('sending'), send(done, 1)]));
    expect(verbs(onA)).toEqual(['BEGIN', 'INSERT', 'PREPARE', 'COMMIT PREPARED']);
    expect(await a.items()).toEqual(['alone', 'sending']);
  });

  it('rolls back what it has prepared if the broker refuses the sends', async () => {
    const { resources, add, items, prepared } = await shop(twoPhase);
    const narrow = queue('narrow', { quota: { messages: 1 } });
    const app = await startDurable({ destinations: [narrow] });
    const work = () => Promise.all([add(1), app.send(narrow, 1), app.send(narrow, 2)]);
    expect(await rejectionOf(app.transaction({ resources }, work))).toMatchObject({ code: 'QUOTA_EXCEEDED' });
    expect([await items(), await prepared()]).toEqual([[], []]);
  });

  it.each([
    ['PREPARE', 'run 2'],
    ['COMMIT PREPARED', 'run 1'],
  ])('recovers with no restart when the connection is lost at %s', async (step, kept) => {
    const { pool, resources, add, items, prepared } = await shop(twoPhase);
    let runs = 0;
    intercept(pool, async (text, run) => {
      if (runs > 1 || !text.startsWith(step)) return run();
      if (step === 'PREPARE') await run();
      throw new Error('Connection terminated unexpectedly');
    });
    const worker = beanOn(jobs, { resources, redelivery }, (_, { send }) =>
      Promise.all([add(`run ${++runs}`), send(done, 1)]),
    );
    const seen = gate<string[]>();
    const app = await startDurable({ beans: [worker, beanOn(done, {}, async () => seen.open(await items()))] });
    await app.send(jobs, 1);
    expect(await seen.opened).toEqual([kept]);
    await eventually(async () => expect(await prepared()).toEqual([]));
  });

  it("resolves its own branches at start, and no other application's or broker's", async () => {
    const { url, pool, resources, sql, add, items, prepared } = await shop(twoPhase);
    await sql(`BEGIN; INSERT INTO items (name) VALUES ('foreign'); PREPARE TRANSACTION 'billing.1'`);
    intercept(pool, async (text, run) => (text.startsWith('COMMIT PREPARED') ? fail() : run()));
    const [ours, theirs] = await Promise.all([fileProvider.setUp(), fileProvider.setUp()]);
    for (const [name, open] of Object.entries({ ours, theirs })) {
      const provider = open();
      const app = await startApp({ provider, resources });
      Object.assign(provider.decisions as object, { list: fail }); // So that this run cannot recover.
      await app.transaction({ resources }, ({ send }) => Promise.all([add(name), send(done, name)]));
      await app.stop();
    }
    expect(await prepared()).toHaveLength(3);
    await startApp({ provider: ours(), resources: [postgres(poolOn(url), twoPhase)] });
    expect([await items(), await prepared()]).toEqual([['ours'], [expect.stringMatching(/^beanpost\./), 'billing.1']]);
  });

  it('does not deadlock when beans list their pools in opposite orders', async () => {
    const [a, b] = await Promise.all([shop(twoPhase, { max: 1 }), shop(twoPhase, { max: 1 })]);
    const write = (n: unknown) => Promise.all([a.add(n), b.add(n)]);
    const beans = [beanOn(jobs, { resources: [a.db, b.db] }, write), beanOn(done, { resources: [b.db, a.db] }, write)];
    const app = await startDurable({ beans });
    await app.transaction(({ send }) => range(10).forEach((n) => void send(n % 2 ? jobs : done, n)));
    await eventually(async () => expect(await b.items()).toHaveLength(10));
  });

  it.each([{ name: 'memory', setUp: async () => () => 'memory:' }, ...rabbitMqProviders])(
    'is refused at start on $name',
    async (kind) => {
      const { resources } = await shop(twoPhase);
      const starting = startApp({ provider: (await kind.setUp())(), beans: [beanOn(jobs, { resources }, () => {})] });
      await expect(starting).rejects.toThrow(/needs the built-in provider.*without twoPhase/);
    },
  );

  it('is refused at start by a server that allows no prepared transactions', async () => {
    const server = await ownPostgres({ max_prepared_transactions: 0 });
    const starting = startDurable({ resources: [postgres(poolOn(server.url()), twoPhase)] });
    await expect(starting).rejects.toThrow(/allows 0 prepared transactions.*Set max_prepared_transactions/);
  });

  it('refuses sends to a second provider, and rolls back', async () => {
    const { resources, add, items } = await shop(twoPhase);
    const elsewhere = queue('elsewhere', { provider: 'memory:' });
    const app = await startDurable();
    const sending = app.transaction({ resources }, ({ send }) => Promise.all([add(1), send(elsewhere, 1)]));
    await expect(sending).rejects.toThrow(/cannot span two providers/);
    expect(await items()).toEqual([]);
  });
});

describe("a two-phase resource of the user's own", () => {
  it('is prepared, then decided in the same commit as the receipt and the sends, then committed', async () => {
    const steps: string[] = [];
    const { resource, write, lines } = notebook('a', (step) => steps.push(step));
    const provider = aroundCommit((await fileProvider.setUp())(), (run, sends, settlements, _, decision) => {
      if (decision) steps.push(`decide ${decision.resources} with ${sends[0]?.to.name} and ${settlements[0]?.kind}`);
      return run();
    });
    const worker = beanOn(jobs, { resources: [resource] }, (_, { send }) => [write('line'), send(done, 1)]);
    const app = await startDurable({ provider, beans: [worker] });
    await app.send(jobs, 1);
    await eventually(() => expect(lines).toEqual(['line']));
    expect(steps).toEqual(['prepare', 'decide a with done and acknowledge', 'commit']);
    await eventually(async () => expect(await provider.decisions?.list()).toEqual([]));
  });

  it("holds back its sends and its unit's next message until it has committed, however often that fails", async () => {
    let failures = 0;
    const { resource, write, lines } = notebook('a', (step) => step === 'commit' && ++failures <= 3 && fail());
    const steps = queue('steps', { unitOfOrder: () => 'one' });
    const seen: string[] = [];
    const worker = beanOn(steps, { resources: [resource] }, (body, { send }) => {
      seen.push(`${body} after [${lines}]`);
      write(body as string);
      if (body === 'first') send(done, 1);
    });
    const watcher = beanOn(done, {}, () => void seen.push(`sent after ${lines[0]}`));
    const app = await startDurable({ beans: [worker, watcher] });
    await Promise.all([app.send(steps, 'first'), app.send(steps, 'second')]);
    await eventually(() => expect(seen).toHaveLength(3));
    expect(seen.toSorted()).toEqual(['first after []', 'second after [first]', 'sent after first']);
  });

  it('is rolled back when another refuses to prepare', async () => {
    const [a, b] = [notebook('a'), notebook('b', (step) => step === 'prepare' && fail())];
    const worker = beanOn(jobs, { resources: [a.resource, b.resource], redelivery }, () => [
      a.write('x'),
      b.write('x'),
    ]);
    const app = await startDurable({ beans: [worker] });
    await app.send(jobs, 1);
    await messagesIn(app, 'jobs.errors', 1);
    await drained(app, jobs);
    expect([a.lines, a.prepared.size]).toEqual([[], 0]);
  });

  it('is rolled back, with no attempt charged, while the disk has no room for the decision', async () => {
    const { resource, write, lines, prepared } = notebook('a');
    let runs = 0;
    const provider = aroundCommit((await fileProvider.setUp())(), async (run, ...commit) =>
      commit[3] && runs === 1 ? fail(new BeanpostError('STORE_FULL', 'full')) : run(),
    );
    const worker = beanOn(jobs, { resources: [resource], redelivery: { attempts: 1 } }, () => write(`run ${++runs}`));
    await (await startDurable({ provider, beans: [worker] })).send(jobs, 1);
    await eventually(() => expect([lines, prepared.size]).toEqual([['run 2'], 0]));
  });

  it('keeps its decision through a run that does not have it', async () => {
    let isDown = true;
    const [a, b] = [notebook('a'), notebook('b', (step) => step === 'commit' && isDown && fail())];
    const open = await fileProvider.setUp();
    const first = await startApp({ provider: open() });
    await first.transaction({ resources: [a.resource, b.resource] }, () => [a.write('x'), b.write('x')]);
    await first.stop();
    await (await startApp({ provider: open(), resources: [a.resource] })).stop();
    isDown = false;
    await startApp({ provider: open(), resources: [b.resource] });
    expect([a.lines, b.lines]).toEqual([['x'], ['x']]);
  });
});

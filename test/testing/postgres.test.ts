import { describe, expect, it } from 'vitest';
import { shop } from '../postgres/support.js';
import { sharedPostgres } from '../support/postgres.js';
import { bean, done, started, work } from './support.js';

describe.runIf(sharedPostgres)('a test app with a real database', () => {
  it.each([{ twoPhase: false }, { twoPhase: true }])('settles once work with %o has committed', async (options) => {
    const { resources, add, items } = await shop(options);
    const handle = async (item, ctx) => {
      await add(item);
      ctx.send(done, item);
    };
    const app = await started({ beans: [bean(work, handle, { resources })] });
    await app.transaction({ resources }, (tx) => void tx.send(work, 'a'));
    await app.settled();
    expect([app.sent(done), await items()]).toEqual([['a'], ['a']]);
    app.faults.inject('commit', 'throw');
    await app.send(work, 'b');
    await app.advance('10s');
    expect([app.sent(done).join(), (await items()).join()]).toEqual(['a,b', 'a,b']);
  });

  it('waits at each step for an outbox that is relayed again', async () => {
    const { resources } = await shop();
    const app = await started({ resources });
    app.faults.inject('send', 'throw', { times: 3 });
    await app.transaction({ resources }, (tx) => void tx.send(done, 'a'));
    await app.advance('5s');
    expect(app.sent(done)).toEqual(['a']);
  });
});

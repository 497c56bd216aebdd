import { describe, expect, it } from 'vitest';
import { startApp } from '../support/apps.js';
import { freshDatabase, sharedPostgres } from '../support/postgres.js';
import { bodiesIn, hasProblem, proxiedDatabase, sessionsOf, startStandby, work } from './store-support.js';

// It has a file of its own, since it lasts as long as the server's real lease.
describe.runIf(sharedPostgres)('the lease on a PostgreSQL store', () => {
  it('runs out for an owner that hangs in a write, which stands down first, and not for one that is idle', async () => {
    const idleUrl = await freshDatabase();
    const idle = await startApp({ provider: idleUrl });
    const idleSessions = await sessionsOf(idleUrl);
    const { url, proxy, proxied } = await proxiedDatabase();
    const former = await startApp({ provider: proxied });
    const standby = await startStandby(url);
    await former.send(work, 'confirmed');
    proxy.stall();
    const hanging = former.send(work, 'never arrives').catch((error) => error.code);
    await hasProblem(former, /no answer/);
    expect(standby.app.health().status).toBe('down');
    await standby.started;
    proxy.pass();
    await hasProblem(former, /taken it over/);
    expect(await hanging).toBe('OUTCOME_UNKNOWN');
    await expect(former.send(work, 'later')).rejects.toMatchObject({ code: 'STORE_LOCKED' });
    await standby.app.stop();
    expect(await bodiesIn(await startApp({ provider: url }))).toEqual(['confirmed']);
    expect([idle.health().status, await sessionsOf(idleUrl)]).toEqual(['up', idleSessions]);
  });
});

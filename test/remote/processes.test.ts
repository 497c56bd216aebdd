import { queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { range } from '../container/support.js';
import { loadedBy, project } from '../package/project.js';
import { drained, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { startServer, TOKEN } from '../support/remote.js';
import { eventually } from '../support/wait.js';
import { proxiedServer, proxyTo, runProgram } from './support.js';

describe('separate processes', () => {
  it('lose nothing, repeat no output and keep unit order when a worker and then the server are killed', async () => {
    const store = { provider: `file:${tempFolder()}` };
    const first = await runProgram('server', store);
    const { proxy, url, provider } = await proxyTo(first.port);
    const run = (name: string) => runProgram(name, { provider: url });
    const [doomed, survivor, sender] = await Promise.all([run('worker'), run('worker'), run('sender')]);
    const works = ({ reports }: typeof doomed) => {
      const before = reports.length;
      return eventually(() => expect(reports.length).toBeGreaterThan(before + 40));
    };

    await works(doomed);
    await doomed.kill();
    await works(survivor);
    await first.kill();
    proxy.refuse();
    proxy.aim((await runProgram('server', store)).port);
    await works(survivor);
    sender.child.send('enough');
    await eventually(() => expect(sender.reports).toHaveLength(1));

    const app = await startApp({ provider: provider() });
    await drained(app, 'input');
    const confirmed = sender.reports[0] as number[];
    const seen = confirmed.map((): number[] => []);
    let cursor: string | undefined;
    do {
      const page = await app.admin.browse('output', { cursor, limit: 10_000 });
      for (const { unit, n } of page.messages.map(({ body }) => body as { unit: number; n: number }))
        seen[unit]?.push(n);
      cursor = page.cursor;
    } while (cursor !== undefined);
    expect(seen).toEqual(confirmed.map(range));
    expect(await Promise.all([survivor.stop(), sender.stop()])).toEqual(['0', '0']);
  });

  it.each(['refuse', 'stall'] as const)(
    'a client ends by itself after stop() while the network does %s',
    async (mode) => {
      const { server, proxy, url } = await proxiedServer({ broker: { heartbeat: '10m' } });
      const worker = await runProgram('worker', { provider: url });
      await server.send(queue('input', { unitOfOrder: true }), { unit: 1, n: 1 }, { unitOfOrder: '1' });
      await drained(server, 'input');
      proxy[mode]();
      expect(await worker.stop()).toBe('0');
    },
  );

  it('a server ends by itself after stop(), with one client working and one stalled', async () => {
    const server = await runProgram('server', { provider: 'memory:' });
    const [stalled, working] = await Promise.all([proxyTo(server.port), proxyTo(server.port)]);
    for (const { provider } of [stalled, working]) {
      const app = await startApp({ provider: provider() });
      await app.send(queue('jobs'), 1);
      await app.createSession().createTemporaryQueue();
    }
    stalled.proxy.stall();
    expect(await server.stop()).toBe('0');
    stalled.proxy.refuse();
  });

  it('a client loads no SQLite, and only a client or a server loads ws', async () => {
    const { url } = await startServer();
    const loaded = async (provider: string) => {
      const program = `
        import { createApp, queue } from 'beanpost';
        process.env.BEANPOST_TOKEN = '${TOKEN}';
        const app = createApp({ provider: '${provider}', logger: false });
        await app.start();
        await app.send(queue('jobs'), 1);
        await app.stop();`;
      const urls = await loadedBy(project([]), ['--input-type=module', '--eval', program]);
      return ['node_modules/ws/', 'better-sqlite3', 'sqlite/worker'].filter((name) =>
        urls.some((each) => each.includes(name)),
      );
    };
    expect(await Promise.all([loaded(url), loaded('memory:')])).toEqual([['node_modules/ws/'], []]);
  });
});

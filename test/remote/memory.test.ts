import { queue, remote } from 'beanpost';
import { expect, it } from 'vitest';
import { ASK } from '../../src/provider/remote/protocol.js';
import { range } from '../container/support.js';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { TOKEN } from '../support/remote.js';
import { frameOf, rawClient } from './raw-client.js';
import { runProgram } from './support.js';

it('serves the others while clients begin commits that together are twice its heap', async () => {
  const { port } = await runProgram('server', { provider: `file:${tempFolder()}` }, ['--max-old-space-size=96']);
  const urls = `ws://127.0.0.1:${port}`;
  const app = await startApp({ provider: remote({ urls, token: TOKEN }) });
  const part = frameOf(
    [ASK.to, { json: { kind: 'queue', name: 'large' } }],
    [ASK.send, 'send', 'id', 1, { body: 'x'.repeat(500_000) }, null, null],
  );
  for (const _ of range(4)) {
    const { survives } = await rawClient(urls);
    for (const _ of range(100)) expect(await survives(part)).toBe(true);
    await app.send(queue('small'), 1);
  }
  expect(await app.admin.stats('small')).toMatchObject({ current: 4 });
});

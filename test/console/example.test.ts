import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { root } from '../package/project.js';
import { tempFolder } from '../support/folders.js';
import { freePort, startServer, stopServer } from '../support/servers.js';
import { eventually } from '../support/wait.js';

it('runs the console example, where orders flow and some fail', async () => {
  const [folder, port] = [tempFolder(), await freePort()];
  const env = { ...process.env, BEANPOST_URL: `file:${folder}`, BEANPOST_TOKEN: '', PORT: String(port) };
  const args = ['--import', 'tsx', 'examples/console/main.ts'];
  const shop = await startServer(process.execPath, args, new RegExp(`:${port}\\s+Its token is in the file`), {
    cwd: root,
    env,
  });
  onTestFinished(() => stopServer(shop));
  const headers = { authorization: `Bearer ${readFileSync(join(folder, 'token'), 'utf8').trim()}` };
  await eventually(async () => {
    const beans = await (await fetch(`http://127.0.0.1:${port}/api/beans`, { headers })).json();
    expect(beans).toContainEqual(expect.objectContaining({ name: 'PlaceOrder', parked: expect.toSatisfy(Boolean) }));
    expect(beans).toContainEqual(expect.objectContaining({ name: 'PickParcel', handled: expect.toSatisfy(Boolean) }));
  });
});

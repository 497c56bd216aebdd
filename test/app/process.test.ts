import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import { networkAddresses } from '../support/addresses.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { eventually } from '../support/wait.js';

function launch(program: string, ...args: string[]) {
  const path = fileURLToPath(new URL(`programs/${program}.js`, import.meta.url));
  const child = spawn(process.execPath, [path, ...args], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  let output = '';
  child.stdout.on('data', (chunk) => {
    output += chunk;
  });
  const lines = () => output.trim().split('\n');
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal, lines: lines() }));
  return { child, lines, ended };
}

describe('a process', () => {
  it.each([
    ['failure', 'no database'],
    ['stop', 'The bean is stopping.'],
  ])('exits by itself after a %s during start', async (ending, message) => {
    const { ended } = launch('unstarted', `file:${tempFolder()}`, ending);
    expect(await ended).toEqual({ code: 0, signal: null, lines: [message, '0 timers, 0 listeners'] });
  });

  it.each(networkAddresses)('leaves no socket to $name after a failure during start', async ({ address }) => {
    const { ended } = launch('unstarted', await address(), 'failure');
    expect(await ended).toEqual({ code: 0, signal: null, lines: ['no database', '0 timers, 0 listeners'] });
  });

  it('exits by itself after a stop with a request pending', async () => {
    const { ended } = launch('unstarted', 'memory:', 'request');
    expect(await ended).toEqual({ code: 0, signal: null, lines: ['STOPPED', '0 timers, 0 listeners'] });
  });

  it('that first loads beanpost inside an async context passes that context to no handler', async () => {
    expect(await launch('loaded-late').ended).toMatchObject({ code: 0, lines: ['inherited nothing'] });
  });
});

describe.skipIf(process.platform === 'win32').each(['SIGTERM', 'SIGINT'] as const)('stopOnSignals, on %s', (signal) => {
  it.each([
    ['exits by itself', '', { code: 0, signal: null }],
    ['ends by the signal if something else is open', 'open', { code: null, signal }],
  ])('commits the running handler, and then %s', async (_, otherHandle, exit) => {
    const folder = tempFolder();
    const { child, lines, ended } = launch('signalled', folder, signal, otherHandle);
    await eventually(() => expect(lines()).toEqual(['handling']));
    child.kill(signal);
    expect(await ended).toEqual({ ...exit, lines: ['handling', 'destroyed'] });
    const app = await startApp({ provider: `file:${folder}` });
    await messagesIn(app, 'done', 1);
    expect(await app.admin.stats('jobs')).toMatchObject({ current: 0, pending: 0 });
  });
});

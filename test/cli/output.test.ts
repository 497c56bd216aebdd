import { spawnSync } from 'node:child_process';
import { closeSync, existsSync, openSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { createProgram } from '../../src/cli/program.js';
import { notes, numbered } from '../server/support.js';
import { eventually } from '../support/wait.js';
import { appAndCommand, bin } from './support.js';

describe('output', () => {
  it('has help with examples for each command, whose options exist', () => {
    const { commands } = createProgram();
    const names = 'run stats browse send replay move delete purge pause resume export import backup asyncapi';
    expect(commands.map((command) => command.name())).toEqual(expect.arrayContaining(names.split(' ')));
    for (const command of commands) {
      let help = '';
      command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
      const [usage, examples = ''] = help.split('Examples:');
      expect(examples).toContain(`beanpost ${command.name()}`);
      for (const [option] of examples.matchAll(/--[a-z-]+/g)) expect(usage).toContain(option);
    }
  });

  it("lets no message's control characters through", async () => {
    const { app, cli } = await appAndCommand();
    const text = 'a\x1b[2J\x07\r\x7f\u009b31m\u202eb';
    const failure = { reason: 'error', origin: text, attempts: 1, timestamp: 1, error: { name: 'E', message: text } };
    await app.admin.import(notes, JSON.stringify({ id: text, text, failure }));
    const lines = ['browse notes', 'browse notes --json', 'failures notes', 'export notes', `stats ${text}`];
    const texts = (await Promise.all(lines.map((line) => cli.run(line)))).map(({ out, err }) => out + err);
    for (const each of texts) {
      expect(each).toContain('31m');
      expect(each).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
    }
    expect(JSON.parse(texts[1] ?? '').messages).toMatchObject([{ id: text, text }]);
  });

  it('follows the figures with --watch, until Ctrl-C', async () => {
    const { app, cli } = await appAndCommand();
    const { child, seen, ended } = cli.start('stats notes --watch --json');
    await eventually(() => expect(seen.out).toContain('"current":0'));
    await app.send(notes, 1);
    await eventually(() => expect(seen.out).toContain('"current":1'));
    child.kill('SIGINT');
    const { code, out, err } = await ended;
    expect([code, err]).toEqual([0, '']);
    expect(JSON.parse(out.trim().split('\n').at(-1) ?? '')).toMatchObject({ name: 'notes', current: 1 });
  });

  it('ends quietly when its reader has seen enough', async () => {
    const { app, cli } = await appAndCommand();
    await app.admin.import(notes, numbered(10_000));
    const ends = ['export notes', 'stats --watch'].map((line) => {
      const { child, ended } = cli.start(line);
      child.stdout.once('data', () => child.stdout.destroy());
      return ended;
    });
    const quiet = { code: 0, err: '' };
    expect(await Promise.all(ends)).toMatchObject([quiet, quiet]);
  });

  it.runIf(existsSync('/dev/full'))('fails when it cannot be written', () => {
    const full = openSync('/dev/full', 'w');
    const { status, stderr } = spawnSync(process.execPath, [bin, '--version'], { stdio: ['ignore', full, 'pipe'] });
    closeSync(full);
    expect([status, String(stderr)]).toEqual([1, expect.stringContaining('ENOSPC')]);
  });
});

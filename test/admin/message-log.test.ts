import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { fail, range } from '../container/support.js';
import { beanOn, input, output } from '../session/fixtures.js';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { providers } from '../support/providers.js';
import { refuse, sendRange, startOn } from './support.js';

const filesIn = (folder: string) =>
  readdirSync(folder)
    .sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))
    .map((name) => join(folder, name));

const linesIn = (folder: string): Record<string, string>[] =>
  filesIn(folder).flatMap((file) =>
    readFileSync(file, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line)),
  );

it.each(providers)('logs each step of a message on $name, and never its body', async (under) => {
  const folder = tempFolder();
  let runs = 0;
  const bean = beanOn(input, (body, ctx) =>
    ++runs === 1 ? fail() : runs === 2 ? refuse() : void ctx.send(output, body),
  );
  const app = await startOn(under, { beans: [bean], messageLog: { file: join(folder, 'messages.log') } });
  const id = await app.send(input, 'secret');
  await messagesIn(app, 'in.errors', 1);
  await app.admin.replay('in.errors');
  await messagesIn(app, output, 1);
  await app.stop();
  const lines = linesIn(folder);
  const steps = lines.map(({ event, destination }) => `${event} ${destination}`);
  const expected = ['sent in', 'delivered in', 'retrying in', 'delivered in', 'parked in.errors', 'removed in'];
  expected.push('replayed in', 'removed in.errors', 'delivered in', 'sent out', 'removed in');
  // A broker may deliver a message before it has confirmed it.
  expect(steps.toSorted()).toEqual(expected.toSorted());
  expect(lines.filter(({ messageId }) => messageId === id)).toHaveLength(expected.length - 1);
  expect(JSON.stringify(lines)).not.toContain('secret');
});

describe('the message log', () => {
  async function underLoad(keep: number) {
    const folder = tempFolder();
    const messageLog = { file: join(folder, 'messages.log'), maxSize: 100_000, keep };
    const app = await startApp({ beans: [beanOn(input, () => {}, { concurrency: 16 })], messageLog });
    for (const _ of range(10)) await sendRange(app, input, 1_000);
    await drained(app, input);
    await app.stop();
    return folder;
  }

  it('rotates under load, and loses no line', async () => {
    const folder = await underLoad(1_000);
    expect(linesIn(folder)).toHaveLength(30_000);
    expect(Math.max(...filesIn(folder).map((file) => statSync(file).size))).toBeLessThanOrEqual(100_000);
  });

  it('keeps only so many earlier files', async () => {
    const folder = await underLoad(2);
    expect(filesIn(folder)).toHaveLength(3);
    expect(linesIn(folder).at(-1)).toMatchObject({ event: 'removed' });
  });

  it('goes on after a restart, and leaves other files alone', async () => {
    const folder = tempFolder();
    writeFileSync(join(folder, 'messages.old.log'), '');
    for (const _ of range(3)) {
      const app = await startApp({ messageLog: { file: join(folder, 'messages.log'), maxSize: 1024, keep: 100 } });
      await sendRange(app, input, 10);
      await app.stop();
    }
    expect(linesIn(folder)).toHaveLength(30);
    expect(readdirSync(folder)).toEqual(expect.arrayContaining(['messages.1.log', 'messages.old.log']));
  });

  it('is refused at start if it cannot be written', async () => {
    const file = join(tempFolder(), 'file');
    writeFileSync(file, '');
    await expect(startApp({ messageLog: { file: join(file, 'messages.log') } })).rejects.toThrow('messageLog.file');
  });
});

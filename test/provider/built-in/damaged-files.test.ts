import { cpSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../../support/folders.js';
import { idsOf, numbered, queueSpec } from '../rig.js';
import { sqliteIn } from '../stores.js';
import { startBroker } from './broker-rig.js';

const work = queueSpec('work');
const ids = numbered('m', 300);
const payload = 'x'.repeat(500);

async function closedStore() {
  const folder = tempFolder();
  const rig = await startBroker(sqliteIn(folder), work);
  await rig.send(work, ids, { payload });
  await rig.provider.close();
  return { folder, file: join(folder, 'beanpost.db') };
}

/** The files as a crash would leave them: two commits, both still in the log. */
async function crashedStore() {
  const [source, folder] = [tempFolder(), tempFolder()];
  const rig = await startBroker(sqliteIn(source), work);
  await rig.send(work, ids, { payload });
  const confirmedSize = statSync(join(source, 'beanpost.db-wal')).size;
  await rig.send(work, numbered('last', 50), { payload });
  cpSync(source, folder, { recursive: true });
  return { folder, log: join(folder, 'beanpost.db-wal'), confirmedSize };
}

function overwrite(file: string, start: number, end?: number) {
  writeFileSync(file, readFileSync(file).fill('garbage', start, end));
}

async function expectRefused(folder: string, code: string, file = join(folder, 'beanpost.db')) {
  const before = readFileSync(file);
  // The second try shows that the first left no lock.
  for (let tries = 0; tries < 2; tries++) {
    const refusal = await startBroker(sqliteIn(folder), work).then(
      () => 'opened',
      (error: unknown) => error,
    );
    expect(refusal).toMatchObject({ code, message: expect.stringContaining(folder) });
  }
  expect(readFileSync(file).equals(before)).toBe(true);
}

describe('a file store whose last write was torn', () => {
  it.for<[string, (log: string, confirmedSize: number) => void]>([
    ['cut at its start', (log, confirmedSize) => truncateSync(log, confirmedSize + 10)],
    ['one byte short', (log) => truncateSync(log, statSync(log).size - 1)],
    ['garbled', (log, confirmedSize) => overwrite(log, confirmedSize + 5000, confirmedSize + 5100)],
  ])('drops all of a write that is %s, keeps those before it, and goes on', async ([, tear]) => {
    const { folder, log, confirmedSize } = await crashedStore();
    tear(log, confirmedSize);
    const rig = await startBroker(sqliteIn(folder), work);
    await rig.send(work, 'after');
    await rig.restart();
    expect(idsOf(await rig.browse(work))).toEqual([...ids, 'after']);
  });

  it('keeps a complete write that is followed by garbage', async () => {
    const { folder, log } = await crashedStore();
    writeFileSync(log, 'garbage'.repeat(2000), { flag: 'a' });
    const rig = await startBroker(sqliteIn(folder), work);
    expect(idsOf(await rig.browse(work))).toEqual([...ids, ...numbered('last', 50)]);
  });
});

describe('a file store that cannot be trusted', () => {
  it.for<[string, (file: string) => void]>([
    ['cut in half', (file) => truncateSync(file, statSync(file).size >> 1)],
    ['cut inside its header', (file) => truncateSync(file, 50)],
    ['cut inside its last page', (file) => truncateSync(file, statSync(file).size - 700)],
    ['all garbage', (file) => overwrite(file, 0)],
    ['garbled in the middle', (file) => overwrite(file, 20 * 4096, 22 * 4096)],
  ])('is reported, and left as it is, when %s', async ([, damage]) => {
    const { folder, file } = await closedStore();
    damage(file);
    await expectRefused(folder, 'STORE_DAMAGED');
  });

  it('is reported, and its log kept, when the main file is empty but the log is not', async () => {
    const { folder, log } = await crashedStore();
    truncateSync(join(folder, 'beanpost.db'), 0);
    await expectRefused(folder, 'STORE_DAMAGED', log);
  });

  it('is refused when it belongs to another program', async () => {
    const folder = tempFolder();
    new Sqlite(join(folder, 'beanpost.db')).exec('CREATE TABLE customers (name TEXT)').close();
    await expectRefused(folder, 'STORE_DAMAGED');
  });

  it('is refused when its format is newer', async () => {
    const { folder, file } = await closedStore();
    new Sqlite(file).exec('PRAGMA user_version = 1000').close();
    await expectRefused(folder, 'STORE_TOO_NEW');
  });
});

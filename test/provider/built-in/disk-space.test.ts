import { spawnSync } from 'node:child_process';
import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { queue } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { subscriptionSpec } from '../../../src/core/destination-spec.js';
import { startApp } from '../../support/apps.js';
import { tempFolder } from '../../support/folders.js';
import { eventually } from '../../support/wait.js';
import { acknowledge, idsOf, numbered, queueSpec, topicSpec } from '../rig.js';
import { sqliteIn } from '../stores.js';
import { type BrokerRig, startBroker } from './broker-rig.js';

const KiB = 1024;
const MiB = 1024 * KiB;
const work = queueSpec('work');

function sizeOf(folder: string) {
  return readdirSync(folder).reduce((sum, file) => sum + statSync(join(folder, file)).size, 0);
}

/** A real file system that fills up. Mounting one needs root on Linux; elsewhere the test is skipped. */
function smallDisk(size: number, skip: (condition: boolean, note: string) => void) {
  const folder = tempFolder();
  skip(spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${size}`, 'tmpfs', folder]).status !== 0, 'cannot mount a tmpfs');
  onTestFinished(() => void spawnSync('umount', ['--lazy', folder]));
  return folder;
}

/** Sends until one is refused, and resolves to the ids that were confirmed. */
async function fill(rig: BrokerRig, payload: string) {
  const confirmed: string[] = [];
  for (;;) {
    const id = `m${confirmed.length}`;
    const refusal = await rig.send(work, id, { payload }).catch((error: unknown) => error);
    if (refusal) {
      expect(refusal).toMatchObject({ code: 'STORE_FULL' });
      return confirmed;
    }
    confirmed.push(id);
  }
}

describe('a full disk', () => {
  it('rejects the send, loses nothing, and takes sends again once space is freed', async ({ skip }) => {
    const folder = smallDisk(4 * MiB, skip);
    const ballast = join(folder, 'ballast');
    writeFileSync(ballast, new Uint8Array(3 * MiB));
    const rig = await startBroker(sqliteIn(folder), work);
    const confirmed = await fill(rig, 'x'.repeat(10 * KiB));
    expect(confirmed.length).toBeGreaterThan(10);
    rmSync(ballast);
    await rig.send(work, 'after');
    await rig.restart();
    expect(idsOf(await rig.drain(work))).toEqual([...confirmed, 'after']);
  });

  it.for([
    { size: 2, when: 'at once' },
    { size: 24, when: 'at once' },
    { size: 24, when: 'after a restart' },
  ])('of $size MiB lets consumers drain the backlog $when, which makes room', async ({ size, when }, { skip }) => {
    const rig = await startBroker(sqliteIn(smallDisk(size * MiB, skip)), work);
    const payload = 'x'.repeat(size * 2 * KiB);
    const confirmed = await fill(rig, payload);
    expect(confirmed.length).toBeGreaterThan(10);
    if (when === 'after a restart') await rig.restart();
    const reader = await rig.read(work);
    for (const id of confirmed) {
      const taken = await rig.available(reader, 1);
      expect(idsOf(taken), JSON.stringify(rig.logged)).toEqual([id]);
      await rig.settle(...taken.map(acknowledge));
    }
    await rig.send(work, 'after', { payload });
    expect(idsOf(await rig.available(reader))).toEqual(['after']);
  });
});

describe('the size of a file store', () => {
  const payload = new Uint8Array(64 * KiB);

  it('follows the live messages, not the traffic that passed them', async () => {
    const folder = tempFolder();
    const news = topicSpec('news');
    const parked = queueSpec('work.errors');
    const rig = await startBroker(sqliteIn(folder), work, parked, news, subscriptionSpec(news, 'offline', true));
    await rig.send(parked, 'old');
    const reader = await rig.read(work);
    let largest = 0;
    for (let round = 0; round < 50; round++) {
      await Promise.all([rig.send(work, numbered('m', 32), { payload }), rig.send(news, `n${round}`)]);
      await rig.settle(...(await reader.take(32)).map(acknowledge));
      largest = Math.max(largest, sizeOf(folder));
    }
    expect(largest).toBeLessThan(24 * MiB);
    await rig.restart();
    expect([await rig.stats(parked), await rig.stats(news)]).toMatchObject([{ current: 1 }, { current: 50 }]);
  });

  it('shrinks after a purge, while the app runs', async () => {
    const folder = tempFolder();
    const [bulk, kept] = [queue('bulk'), queue('kept')];
    const app = await startApp({ provider: `file:${folder}` });
    for (let round = 0; round < 40; round++) await Promise.all(numbered('m', 32).map(() => app.send(bulk, payload)));
    await app.send(kept, 'last');
    expect(sizeOf(folder)).toBeGreaterThan(80 * MiB);
    expect(await app.admin.purge(bulk)).toBe(40 * 32);
    await eventually(() => expect(sizeOf(folder)).toBeLessThan(30 * MiB));
    expect((await app.admin.browse(kept)).messages).toMatchObject([{ body: 'last' }]);
  });
});

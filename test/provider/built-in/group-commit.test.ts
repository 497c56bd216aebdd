import { expect, it } from 'vitest';
import { idsOf, numbered, queueSpec } from '../rig.js';
import { memoryStore } from '../stores.js';
import { startBroker } from './broker-rig.js';

const work = queueSpec('work');

it.for([
  { disk: 'slow', takes: 5, perWrite: 100 },
  { disk: 'quick', takes: 0.5, perWrite: 50 },
])('writes 100 senders $perWrite at a time on a $disk disk, in order', async ({ takes, perWrite }) => {
  const rig = await startBroker(memoryStore, work);
  const sizes: number[] = [];
  rig.store.beforeWrite = ({ put }) => {
    sizes.push(put.length);
    rig.clock.advance(takes);
  };
  const ids = numbered('m', 1000);
  const left = [...ids];
  const sender = async () => {
    for (let id = left.shift(); id; id = left.shift()) await rig.send(work, id);
  };
  await Promise.all(Array.from({ length: 100 }, sender));
  expect(sizes).toEqual([100, ...Array(900 / perWrite).fill(perWrite)]);
  expect(idsOf(await rig.browse(work))).toEqual(ids);
});

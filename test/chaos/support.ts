import { cpSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { tempFolder } from '../support/folders.js';
import type { PostgresServer } from '../support/postgres-server.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import type { SharedBroker } from '../support/rabbitmq-setup.js';
import { Campaign } from './campaign.js';
import { Cleanup } from './cleanup.js';
import { startRig } from './rig.js';
import { setUpNamed } from './set-ups.js';

/** A campaign that ends with the test. If that fails, its history and log are kept. */
export async function startCampaign(name: string, postgres: PostgresServer) {
  const setUp = setUpNamed(name);
  const folder = tempFolder();
  const rabbitMq = setUp.store === 'rabbitmq' ? await freshVhost(brokers.at(-1) as SharedBroker) : undefined;
  const cleanup = new Cleanup();
  onTestFinished(async ({ task }) => {
    await cleanup.run();
    if (task.result?.state !== 'fail') return;
    const kept = mkdtempSync(join(tmpdir(), 'beanpost-chaos-'));
    cpSync(folder, kept, { recursive: true });
    process.stderr.write(`The history and the log of "${name}" are in ${kept}.\n`);
  });
  const rig = await startRig({ setUp, seed: 1, folder, postgres, rabbitMq, pace: 120, hasSmallDisk: true }, cleanup);
  return { rig, campaign: new Campaign(rig) };
}

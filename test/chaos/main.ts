// npm run chaos -- [--set-up file]... [--seed 7] [--faults 100] [--kind cut]... [--pace <ms>] [--soak <minutes>] [--keep]
// npm run chaos -- --check <history>
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { HOW_TO_GET_POSTGRES, installedPostgres, startPostgres } from '../support/postgres-server.js';
import { HOW_TO_GET_RABBITMQ, installedRabbitMqs, startRabbitMq } from '../support/rabbitmq-node.js';
import { Campaign } from './campaign.js';
import { check } from './checker/check.js';
import { Cleanup } from './cleanup.js';
import { HistoryFile } from './history-file.js';
import { describeCampaign, describeSeries, describeViolations } from './report.js';
import { startRig } from './rig.js';
import { type SetUp, setUpNamed, setUps } from './set-ups.js';
import { type Series, soak, trendOf } from './soak.js';

const { values: args } = parseArgs({
  options: {
    'set-up': { type: 'string', multiple: true, default: setUps.map(({ name }) => name) },
    seed: { type: 'string', default: String(randomInt(1_000_000)) },
    faults: { type: 'string', default: '100' },
    pace: { type: 'string' },
    kind: { type: 'string', multiple: true },
    soak: { type: 'string' },
    keep: { type: 'boolean' },
    check: { type: 'string' },
  },
});

const CAMPAIGN = { pace: 90, hasSmallDisk: true };
/** Ids are kept for the window, so a short one lets the stores reach their steady size early. */
const SOAK = { pace: 500, hasSmallDisk: false, deduplicationWindow: '1m' };

const cleanup = new Cleanup();

function wholeNumber(option: 'seed' | 'faults' | 'pace' | 'soak') {
  if (!/^\d+$/.test(args[option] ?? '')) throw new Error(`--${option} must be a whole number.`);
  return Number(args[option]);
}

async function startServers({ store }: SetUp) {
  const postgresBin = installedPostgres();
  if (!postgresBin) throw new Error(HOW_TO_GET_POSTGRES);
  const postgres = await startPostgres(postgresBin);
  cleanup.defer(postgres.stop);
  if (store !== 'rabbitmq') return { postgres };
  const rabbitMqBin = installedRabbitMqs().at(-1);
  if (!rabbitMqBin) throw new Error(HOW_TO_GET_RABBITMQ);
  const {
    nodes: [node],
    stop,
  } = await startRabbitMq(rabbitMqBin);
  cleanup.defer(stop);
  return { postgres, rabbitMq: node && { url: node.url, node } };
}

/** Resolves to whether every promise was kept. */
async function tryOut(setUp: SetUp) {
  const seed = wholeNumber('seed');
  const duration = args.soak === undefined ? undefined : wholeNumber('soak') * 60_000;
  const plan = { faults: wholeNumber('faults'), longest: 5_000, kinds: args.kind };
  const load = { ...(duration ? SOAK : CAMPAIGN), ...(args.pace && { pace: wholeNumber('pace') }) };
  const folder = mkdtempSync(join(tmpdir(), 'beanpost-chaos-'));
  console.log(`${setUp.name}, seed ${seed}, in ${folder}`);
  const rig = await startRig({ setUp, seed, folder, ...(await startServers(setUp)), ...load }, cleanup);
  if (!duration && !rig.disk.canFill)
    console.log('  No full disk, since a tmpfs cannot be mounted: that needs root on Linux.');

  const start = performance.now();
  const campaign = new Campaign(rig);
  let series: Series[] = [];
  const events = await campaign.run(async () => {
    if (duration) series = await soak(rig, campaign, duration);
    else await campaign.inflict(plan);
  });
  const violations = check(events);
  const hasPassed = violations.length === 0 && series.every((each) => trendOf(each).isFlat);
  const lines = [
    ...describeCampaign(events, campaign),
    ...series.map(describeSeries),
    ...describeViolations(violations),
  ];
  const verdict = `${hasPassed ? 'passed' : 'FAILED'} in ${Math.round((performance.now() - start) / 1000)} s`;
  for (const line of [...lines, verdict]) console.log(`  ${line}`);

  await cleanup.run();
  if (hasPassed && !args.keep) rmSync(folder, { recursive: true });
  else writeFileSync(rig.history.path, events.map((event) => `${JSON.stringify(event)}\n`).join(''));
  return hasPassed;
}

for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => void cleanup.run().finally(() => process.exit(1)));

if (args.check) {
  const violations = check(new HistoryFile(args.check).read());
  console.log(describeViolations(violations).join('\n') || 'passed');
  if (violations.length > 0) process.exitCode = 1;
} else {
  for (const setUp of args['set-up'].map(setUpNamed)) {
    if (args.soak !== undefined && setUp.hasStandby)
      console.log(`${setUp.name} has no soak, since a takeover ends a process.`);
    else if (!(await tryOut(setUp).finally(() => cleanup.run()))) process.exitCode = 1;
  }
}

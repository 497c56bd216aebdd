// npm run bench -- [--rounds 5] [--seconds 2] [--workload pipeline]... [--subject beanpost]...
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { startRedis } from './redis.js';
import { median, workloads } from './workloads.js';

const { values: args } = parseArgs({
  options: {
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '2' },
    workload: { type: 'string', multiple: true, default: Object.keys(workloads) },
    subject: { type: 'string', multiple: true, default: ['beanpost', 'bullmq'] },
  },
});

async function measure(subject: string, address: string, workload: string): Promise<number> {
  const script = fileURLToPath(new URL('measure.ts', import.meta.url));
  const command = ['--import', 'tsx', script, subject, address, workload, args.seconds];
  const { stdout } = await promisify(execFile)(process.execPath, command, { timeout: 300_000 });
  return JSON.parse(stdout).figure;
}

const folder = await mkdtemp(join(tmpdir(), 'beanpost-bench-'));
const redis = args.subject.includes('bullmq') ? await startRedis(folder) : undefined;
const addresses: Record<string, string | undefined> = { beanpost: folder, bullmq: redis?.address };
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, files in ${tmpdir()}.`);
console.log(`Median (lowest-highest) of ${args.rounds} rounds of about ${args.seconds} s, taken in turn.\n`);
console.log(`| Workload | ${args.subject.join(' | ')} | Against the best peer |`);
console.log(`|${'---|'.repeat(args.subject.length + 2)}`);
try {
  for (const name of args.workload) {
    const unit = workloads[name]?.unit;
    if (!unit) throw new Error(`There is no workload "${name}". Choose from: ${Object.keys(workloads).join(', ')}.`);
    const figures = args.subject.map((): number[] => []);
    for (let round = 0; round < Number(args.rounds); round++) {
      for (const [index, subject] of args.subject.entries()) {
        figures[index]?.push(await measure(subject, addresses[subject] ?? '', name));
      }
    }
    const show = (value: number) => (unit === 'ms' ? value.toFixed(2) : Math.round(value).toLocaleString('en-US'));
    const cells = figures.map((all) => `${show(median(all))} (${show(Math.min(...all))}-${show(Math.max(...all))})`);
    const [ours = 0, ...peers] = figures.map(median);
    const ratio = unit === 'ms' ? Math.min(...peers) / ours : ours / Math.max(...peers);
    console.log(`| ${name}, ${unit} | ${cells.join(' | ')} | ${peers.length > 0 ? `${ratio.toFixed(1)}x` : ''} |`);
  }
} finally {
  await redis?.stop();
  await rm(folder, { recursive: true });
}

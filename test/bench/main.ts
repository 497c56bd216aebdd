// npm run bench -- [--provider rabbitmq] [--rounds 5] [--seconds 2] [--workload pipeline]... [--subject beanpost]...
import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { type Entrant, suites } from './suites.js';
import { median, workloads } from './workloads.js';

const { values: args } = parseArgs({
  options: {
    provider: { type: 'string', default: 'built-in' },
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '2' },
    workload: { type: 'string', multiple: true, default: Object.keys(workloads) },
    subject: { type: 'string', multiple: true },
  },
});

async function measure({ subject, address }: Entrant, workload: string): Promise<number> {
  const script = fileURLToPath(new URL('measure.ts', import.meta.url));
  const command = ['--import', 'tsx', script, subject, address, workload, args.seconds];
  const { stdout } = await promisify(execFile)(process.execPath, command, { timeout: 300_000 });
  return JSON.parse(stdout).figure;
}

async function compare(entrants: Entrant[], name: string) {
  const unit = workloads[name]?.unit;
  if (!unit) throw new Error(`There is no workload "${name}". Choose from: ${Object.keys(workloads).join(', ')}.`);
  const figures = entrants.map((): number[] => []);
  for (let round = 0; round < Number(args.rounds); round++) {
    for (const [index, entrant] of entrants.entries()) {
      // A peer's failed run is left out, and shown in its cell. One of ours ends the benchmark.
      const figure = await measure(entrant, name).catch((error) => (index === 0 ? Promise.reject(error) : undefined));
      if (figure !== undefined) figures[index]?.push(figure);
    }
  }
  const show = (value: number) => (unit === 'ms' ? value.toFixed(2) : Math.round(value).toLocaleString('en-US'));
  const failures = ({ length }: number[]) =>
    length < Number(args.rounds) ? `; ${Number(args.rounds) - length} failed` : '';
  const cells = figures.map(
    (all) => `${show(median(all))} (${show(Math.min(...all))}-${show(Math.max(...all))}${failures(all)})`,
  );
  const [ours = 0, ...peers] = figures.filter((_, index) => !entrants[index]?.isCeiling).map(median);
  const ratio = unit === 'ms' ? Math.min(...peers) / ours : ours / Math.max(...peers);
  console.log(`| ${name}, ${unit} | ${cells.join(' | ')} | ${peers.length > 0 ? `${ratio.toFixed(2)}x` : ''} |`);
}

const suite = suites[args.provider];
if (!suite) throw new Error(`There is no provider "${args.provider}". Choose from: ${Object.keys(suites).join(', ')}.`);
const folder = await mkdtemp(join(tmpdir(), 'beanpost-bench-'));
const { entrants: all, stop } = await suite(folder);
const entrants = all.filter(({ label }, index) => index === 0 || (args.subject?.includes(label) ?? true));
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, files in ${tmpdir()}.`);
console.log(`Median (lowest-highest) of ${args.rounds} rounds of about ${args.seconds} s, taken in turn.\n`);
console.log(`| Workload | ${entrants.map(({ label }) => label).join(' | ')} | Against the best peer |`);
console.log(`|${'---|'.repeat(entrants.length + 2)}`);
try {
  for (const name of args.workload) await compare(entrants, name);
} finally {
  await stop();
  await rm(folder, { recursive: true });
}

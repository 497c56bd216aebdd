// npm run bench -- [--provider rabbitmq]... [--workload pipeline]... [--subject BullMQ]... [--rounds 5] [--seconds 1.5] [--chart file.svg]
import { execFile } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { chartOf } from './chart.js';
import { type Comparison, type Measured, type Results, spreadOf, tablesOf } from './report.js';
import { type Entrant, suites } from './suites.js';
import { workloads } from './workloads.js';

const { values: args } = parseArgs({
  options: {
    provider: { type: 'string', multiple: true, default: ['built-in', 'remote', 'rabbitmq'] },
    workload: { type: 'string', multiple: true, default: Object.keys(workloads) },
    subject: { type: 'string', multiple: true },
    rounds: { type: 'string', default: '5' },
    seconds: { type: 'string', default: '1.5' },
    chart: { type: 'string' },
  },
});

function choose<T>(what: string, choices: Record<string, T>, name: string): T {
  if (choices[name]) return choices[name];
  throw new Error(`There is no ${what} "${name}". Choose from: ${Object.keys(choices).join(', ')}.`);
}

async function measure({ subject, address, node = process.execPath }: Entrant, workload: string): Promise<Measured> {
  const script = fileURLToPath(new URL('measure.ts', import.meta.url));
  const command = ['--import', 'tsx', script, subject, address, workload, args.seconds];
  return JSON.parse((await promisify(execFile)(node, command, { timeout: 120_000 })).stdout);
}

async function compare(entrants: Entrant[], workload: string): Promise<Comparison> {
  const { needs } = choose('workload', workloads, workload);
  const rounds = entrants.map((): Measured[] => []);
  for (let round = 0; round < Number(args.rounds); round++) {
    for (const [index, entrant] of entrants.entries()) {
      if ((needs && entrant.lacks?.includes(needs)) || entrant.only?.includes(workload) === false) continue;
      try {
        rounds[index]?.push(await measure(entrant, workload));
      } catch (error) {
        if (entrant.subject === 'beanpost') throw error;
        console.error(`A run of ${entrant.label} failed, and is left out: ${String(error).slice(0, 600)}`);
      }
    }
  }
  return { workload, rounds };
}

async function runSuite(suite: string): Promise<Results> {
  const folder = await mkdtemp(join(tmpdir(), 'beanpost-bench-'));
  const { entrants: all, stop } = await choose('provider', suites, suite)(folder);
  const entrants = all.filter(({ label }, index) => index === 0 || (args.subject?.includes(label) ?? true));
  const results: Results = { suite, entrants, comparisons: [] };
  console.log(`\n## ${suite}\n\nThe lowest and highest round:\n`);
  try {
    for (const workload of args.workload) {
      const { needs } = choose('workload', workloads, workload);
      if (needs && entrants[0]?.lacks?.includes(needs)) continue;
      const comparison = await compare(entrants, workload);
      results.comparisons.push(comparison);
      console.log(`- ${spreadOf(results, comparison, Number(args.rounds))}`);
    }
  } finally {
    await stop();
    await rm(folder, { recursive: true });
  }
  console.log(`\n${tablesOf(results)}`);
  return results;
}

console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, files in ${tmpdir()}.`);
console.log(`Medians of ${args.rounds} rounds of about ${args.seconds} s, taken in turn.`);
const results: Results[] = [];
for (const suite of args.provider) results.push(await runSuite(suite));
if (args.chart) await writeFile(args.chart, chartOf(results));

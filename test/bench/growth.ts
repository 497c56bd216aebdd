// npm run bench:growth -- [word in a case's name]...
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { chosen, inFolder, machine, whole } from './features-rig.js';
import type { Steps } from './growth-steps.js';
import { median } from './workloads.js';

/** Each step has a process of its own, so that its memory is its own. */
async function step<Name extends keyof Steps>(name: Name, folder: string, count: number) {
  const script = fileURLToPath(new URL('growth-steps.ts', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, ['--import', 'tsx', script, name, folder, `${count}`]);
  return JSON.parse(stdout) as Awaited<ReturnType<Steps[Name]>> & { peak: number };
}

/** The megabytes that compiling TypeScript adds to a step's process, and to no built app. */
async function loaderMemory() {
  const resident = async (...flags: string[]) =>
    Number((await promisify(execFile)(process.execPath, [...flags, '-p', 'process.memoryUsage.rss()'])).stdout);
  return ((await resident('--import', 'tsx')) - (await resident())) / 1e6;
}

const alone = <Name extends keyof Steps>(name: Name, count: number) => inFolder((folder) => step(name, folder, count));
const times = (ratio: number) => `${ratio.toFixed(2)}x`;

function row(name: string, measured: string, target: string, isMet: boolean) {
  console.log(`| ${name} | ${measured} | ${target} | ${isMet ? 'yes' : 'NO'} |`);
}

function backlog(count: number) {
  return inFolder(async (folder) => {
    const [filled, drained] = [await step('fill', folder, count), await step('drain', folder, count)];
    return { ...drained, peak: Math.max(filled.peak, drained.peak) };
  });
}

async function againstPlain(name: string, kind: 'units' | 'delayed' | 'destinations') {
  const runs = [];
  while (runs.length < 5) {
    const [plain, { rate }] = [await alone('plain', 100_000), await alone(kind, 100_000)];
    runs.push({ rate, ratio: rate / plain.rate });
  }
  const [rate, ratio] = [median(runs.map((run) => run.rate)), median(runs.map((run) => run.ratio))];
  row(name, `${whole(rate)}/s, ${times(ratio)} the plain rate`, '0.7x', ratio >= 0.7);
}

const cases: Record<string, (name: string) => Promise<void>> = {
  async 'A backlog of 1 million messages of 1 KB'(name) {
    const [small, large] = [await backlog(100_000), await backlog(1_000_000)];
    const [rate, restart] = [large.rate / small.rate, large.restart / small.restart];
    const loader = await loaderMemory();
    const memory = `${whole(large.peak - loader)} MB resident at most, beside ${whole(loader)} MB for tsx`;
    row(`${name}: memory`, memory, 'under 300 MB', large.peak - loader < 300);
    row(`${name}: drain`, `${whole(large.rate)}/s, ${times(rate)} the rate of 100,000`, '0.8x', rate >= 0.8);
    row(`${name}: restart`, `${large.restart.toFixed(2)} s, ${times(restart)} that of 100,000`, '10x', restart <= 10);
  },
  '100,000 units of order': (name) => againstPlain(name, 'units'),
  '100,000 delayed messages': (name) => againstPlain(name, 'delayed'),
  '1,000 destinations': (name) => againstPlain(name, 'destinations'),
  async '10 million messages passed through'(name) {
    const { early, late } = await alone('passing', 10_000_000);
    for (const measure of ['memory', 'file'] as const) {
      const measured = `${whole(early[measure])} MB at most in the first half, ${whole(late[measure])} MB in the second`;
      row(`${name}: ${measure}`, measured, 'flat, within 20%', late[measure] <= early[measure] * 1.2);
    }
  },
  async 'Idle, with 100 beans'(name) {
    const { share } = await alone('idle', 100);
    row(name, `${(share * 100).toFixed(2)}% of a core`, 'under 0.5%', share < 0.005);
  },
};

const names = chosen(Object.keys(cases));
console.log(`${machine}\n\n| Case | Measured | Target | Met |\n|---|---|---|---|`);
for (const name of names) await cases[name]?.(name);

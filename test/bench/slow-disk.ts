// npm run bench:slow-disk. Linux only: it compiles a library that makes each sync take 5 ms longer.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { fileURLToPath } from 'node:url';
import { type App, queue } from '../../dist/index.js';
import { addBean, fill, inFolder, inParallel, machine, Tally, timed, whole, withApp } from './features-rig.js';
import { Order, order } from './subject.js';

const SLOW_SYNC = `
#include <sys/syscall.h>
#include <unistd.h>
int fsync(int file) { usleep(5000); return syscall(SYS_fsync, file); }
int fdatasync(int file) { usleep(5000); return syscall(SYS_fdatasync, file); }
`;

const work = queue('work', { schema: Order });

const pipeline = (senders: number) => async (app: App, count: number) => {
  const tally = new Tally(count);
  await addBean(app, work, {}, tally.note);
  return () => inParallel(senders, count, (id) => app.send(work, order(id))).then(() => tally.finished(app, work));
};

const drain = (concurrency: number) => async (app: App, count: number) => {
  const tally = new Tally(count);
  await fill(count, (id) => app.send(work, order(id)));
  return () => addBean(app, work, { concurrency }, tally.note).then(() => tally.finished(app, work));
};

const cases = [
  ['1 sender', 200, pipeline(1)],
  ['100 senders', 20_000, pipeline(100)],
  ['1,000 senders', 100_000, pipeline(1000)],
  ['drain at concurrency 1', 100_000, drain(1)],
  ['drain at concurrency 100', 100_000, drain(100)],
] as const;

async function measure() {
  console.log(`${machine}\n\n| With 5 ms for each sync | Per second | Event loop delay, p99 |\n|---|---|---|`);
  for (const [name, count, prepare] of cases) {
    const delay = monitorEventLoopDelay({ resolution: 1 });
    const run = async (app: App) => {
      const go = await prepare(app, count);
      delay.enable();
      return timed(go).finally(() => delay.disable());
    };
    const seconds = await inFolder((folder) => withApp(folder, run));
    console.log(`| ${name} | ${whole(count / seconds)} | ${(delay.percentile(99) / 1e6).toFixed(1)} ms |`);
  }
}

if (process.argv[2] === 'measure') await measure();
else
  await inFolder(async (folder) => {
    const library = join(folder, 'slow-sync.so');
    execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-o', library, '-'], { input: SLOW_SYNC });
    const command = [...process.execArgv, fileURLToPath(import.meta.url), 'measure'];
    execFileSync(process.execPath, command, { stdio: 'inherit', env: { ...process.env, LD_PRELOAD: library } });
  });

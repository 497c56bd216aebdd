// What operations cost on a file store with a short and a long backlog, and what tracing and the message log cost.
// operations.ts [messages in the long backlog]
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { context, propagation, trace } from '@opentelemetry/api';
import { BatchSpanProcessor, NodeTracerProvider, type SpanExporter } from '@opentelemetry/sdk-trace-node';
import { type App, type AppOptions, createApp, type Destination, MessageDriven, queue } from '../../dist/index.js';

const LONG = Number(process.argv[2] ?? 1_000_000);
const FLOW = 50_000;
const [backlog, beside] = [queue('backlog'), queue('beside')];
const bodyOf = (n: number) => ({ n, text: 'x'.repeat(200) });
const round = (value: number, digits = 1) => Number(value.toFixed(digits));

function beanOn(destination: Destination, handle: () => void) {
  return MessageDriven(destination, { concurrency: 16 })(
    class {
      onMessage = handle;
    },
  );
}

async function withApp<T>(options: (folder: string) => AppOptions, work: (app: App) => Promise<T>) {
  const folder = mkdtempSync(join(tmpdir(), 'beanpost-bench-'));
  const app = createApp({ provider: `file:${join(folder, 'store')}`, logger: false, ...options(folder) });
  try {
    await app.start();
    return await work(app);
  } finally {
    await app.stop();
    rmSync(folder, { recursive: true });
  }
}

async function timeOf(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function medianTime(work: () => Promise<unknown>) {
  const times: number[] = [];
  for (let run = 0; run < 21; run++) times.push(await timeOf(work));
  return round(times.sort((a, b) => a - b)[10] as number, 2);
}

/** Meanwhile `ping` goes on and on. The memory is the whole process's, so it includes the store's thread. */
async function disturbanceBy(work: () => Promise<unknown>, ping: () => Promise<unknown>) {
  const before = process.memoryUsage.rss();
  let [peak, worst, isDone] = [before, 0, false];
  const watching = (async () => {
    while (!isDone) {
      worst = Math.max(worst, await timeOf(ping));
      peak = Math.max(peak, process.memoryUsage.rss());
    }
  })();
  const time = await timeOf(work);
  isDone = true;
  await watching;
  const megabytes = { 'MB before': round(before / 1e6, 0), 'peak MB': round(peak / 1e6, 0) };
  return { ms: round(time), ...megabytes, "another bean's worst delay, ms": round(worst) };
}

async function operate(count: number) {
  let onHandled = () => {};
  const beans = [beanOn(beside, () => onHandled())];
  await withApp(
    () => ({ beans }),
    async (app) => {
      const { admin } = app;
      for (let from = 0; from < count; from += 1_000)
        await app.transaction(({ send }) => Array.from({ length: 1_000 }, (_, n) => send(backlog, bodyOf(from + n))));
      const ping = () => {
        const handled = new Promise<void>((resolve) => {
          onHandled = resolve;
        });
        return Promise.all([app.send(beside, 0), handled]);
      };
      const search = async () => {
        let cursor: string | undefined;
        do ({ cursor } = await admin.browse(backlog, { search: 'absent', cursor }));
        while (cursor);
      };
      const exportAll = async () => {
        for await (const _ of admin.export(backlog));
      };
      console.log(`\n${count.toLocaleString('en')} messages waiting`);
      console.table({
        stats: { ms: await medianTime(() => admin.stats(backlog)) },
        destinations: { ms: await medianTime(() => admin.destinations()) },
        'first page': { ms: await medianTime(() => admin.browse(backlog)) },
        'no operation': await disturbanceBy(() => setTimeout(2_000), ping),
        search: await disturbanceBy(search, ping),
        export: await disturbanceBy(exportAll, ping),
        purge: await disturbanceBy(() => admin.purge(backlog), ping),
      });
    },
  );
}

/** 100 senders that each await their send, and one bean. */
async function flow(options: (folder: string) => AppOptions) {
  let [handled, sent] = [0, 0];
  let onAll = () => {};
  const all = new Promise<void>((resolve) => {
    onAll = resolve;
  });
  const beans = [beanOn(beside, () => void (++handled === FLOW && onAll()))];
  const sender = async (app: App) => {
    while (sent < FLOW) await app.send(beside, bodyOf(sent++));
  };
  const time = await withApp(
    (folder) => ({ beans, ...options(folder) }),
    (app) => timeOf(() => Promise.all([all, ...Array.from({ length: 100 }, () => sender(app))])),
  );
  return { 'messages/s': round((FLOW / time) * 1_000, 0) };
}

async function traced() {
  const discard: SpanExporter = { export: (_, done) => done({ code: 0 }), shutdown: async () => {} };
  const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(discard)] });
  provider.register();
  const result = await flow(() => ({}));
  await provider.shutdown();
  for (const api of [trace, context, propagation]) api.disable();
  return result;
}

for (const count of [1_000, LONG]) await operate(count);
await flow(() => ({})); // Warms the code up.
console.table({
  plain: await flow(() => ({})),
  'message log': await flow((folder) => ({ messageLog: { file: join(folder, 'messages.log') } })),
  'tracing, every span sampled': await traced(),
});

import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { createApp, MessageDriven, queue } from 'beanpost';
import { pino } from 'pino';

const { urls, ordered, options, file } = JSON.parse(process.argv[2]);
const work = queue('work', ordered ? { unitOfOrder: (job) => job.unit } : {});

/** Written synchronously, so that a kill on the next line cannot lose it. */
function note(event, job, { redelivered }) {
  appendFileSync(file, `${JSON.stringify({ ...job, event, pid: process.pid, time: Date.now(), redelivered })}\n`);
}

class Worker {
  async onMessage(job, { message, signal }) {
    note('start', job, message);
    if (job.act === 'die') process.kill(process.pid, 'SIGKILL');
    if (job.act === 'fail') throw new Error('it always fails');
    if (job.act === 'hang' && !message.redelivered) await new Promise(() => {});
    await setTimeout(2);
    signal.throwIfAborted();
    note('end', job, message);
  }
}
MessageDriven(work, options)(Worker);

const app = createApp({
  provider: urls,
  beans: [Worker],
  logger: pino({ level: 'warn' }, { write: (line) => process.send(JSON.parse(line).msg) }),
  onConnectionEvent: ({ type }) => process.send(type),
});

process.on('disconnect', () => process.exit(1));
process.on('message', async (order) => {
  if (order === 'send') return app.send(queue('other'), 'text').catch(({ code }) => process.send(code));
  await app.stop({ timeout: 0 });
  // From here on, only something that the app left open could keep the process alive.
  process.send('stopped', () => process.channel.unref());
});
await app.start();
process.send('started');

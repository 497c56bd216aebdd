import { createApp, queue } from 'beanpost';
import { bean, settings, stopWhenEmpty } from './common.js';

const { store, most, bodySize = 0, propertySize = 0, persistent = true, fails = false, selector } = settings;
const work = queue('work');
const app = createApp({
  provider: store === 'file' ? `file:${settings.folder}` : 'memory:',
  logger: false,
  producers: { timeout: '2s' }, // Shortens the wait for room, and changes no limit.
});
await app.start();

/** Text that shares no memory with any other. */
const text = (size, n) => Buffer.alloc(size, `${n} `).toString();

let started = 0;
let sent = 0;
let refusal;
async function sender() {
  while (started < most && !refusal) {
    const n = started++;
    const properties = propertySize ? { filler: text(propertySize, n) } : undefined;
    await app.send(work, text(bodySize, n), { persistent, properties }).then(
      () => sent++,
      (error) => {
        if (error.code === 'QUOTA_EXCEEDED') refusal = error.code;
      },
    );
  }
}
await Promise.all(Array.from({ length: Math.min(500, Math.ceil(2e6 / (bodySize + propertySize))) }, sender));

let handled = 0;
const redelivery = { attempts: 2, delay: 1 };
await app.addBean(
  bean('Drain', work, { concurrency: 100, redelivery, selector }, (_, ctx) => {
    if (!ctx.message.redelivered) handled++;
    if (fails) throw new Error(`${handled} ${text(900, handled)}`);
  }),
);
await stopWhenEmpty(app, work);
process.send({ sent, handled, refusal });

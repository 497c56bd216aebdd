import { builtIn, createApp, queue } from 'beanpost';
import { bean, settings, stopWhenEmpty } from './common.js';

const { store, most, bodySize = 0, propertySize = 0, persistent = true, fails = false, selector, gathers } = settings;
const work = queue('work', { unitOfWork: gathers });
// Nothing consumes during the flood, so waiting for room would only take time. No limit is set.
const provider = builtIn({ store: store === 'file' ? `file:${settings.folder}` : 'memory:', quota: { wait: 0 } });
const app = createApp({ provider, logger: false });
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
    const unitOfWork = gathers && { name: 'endless', sequence: n + 2 };
    await app.send(work, text(bodySize, n), { persistent, properties, unitOfWork }).then(
      () => sent++,
      (error) => {
        refusal = error.code;
      },
    );
  }
}
await Promise.all(Array.from({ length: Math.min(500, Math.ceil(1e6 / (bodySize + propertySize))) }, sender));

// Takes the place of the latest part, so that there is room for the two that complete the unit.
if (gathers) {
  await app.admin.purge(work, { selector: `filler LIKE '${sent - 1} %'` });
  await app.send(work, 'first', { unitOfWork: { name: 'endless', sequence: 1 } });
  await app.send(work, 'last', { unitOfWork: { name: 'endless', sequence: sent + 1, last: true } });
}

let handled = 0;
const redelivery = { attempts: 2, delay: 1 };
await app.addBean(
  bean('Drain', work, { concurrency: 20, redelivery, selector, breaker: false }, (body, ctx) => {
    if (!ctx.message.redelivered) handled += gathers ? body.length - 1 : 1;
    if (fails) throw new Error(`${handled} ${text(900, handled)}`);
  }),
);
await stopWhenEmpty(app, work);
process.send({ sent, handled, refusal });

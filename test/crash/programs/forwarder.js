import { setImmediate } from 'node:timers/promises';
import { queue } from 'beanpost';
import { bean, finish, note, settings, start } from './common.js';

const { confirmed, limit } = settings;
const unitOfOrder = ({ unit }) => unit;
const [input, output] = [queue('input', { unitOfOrder }), queue('output', { unitOfOrder })];
const SENDS_AT_ONCE = 3;

const options = { concurrency: 4, redelivery: { attempts: 1000, delay: 1, maxDelay: 2 } };
const app = await start(
  bean('Forward', input, options, async (body, ctx) => {
    note(`ran ${body.unit} ${body.n}`);
    // An id of its own for each run, so that de-duplication cannot hide a repeated forward.
    ctx.send(output, body, { id: crypto.randomUUID() });
    if (body.n % 3 === 0) await setImmediate();
    if (body.n % 7 === 0 && ctx.message.deliveryCount === 1) throw new Error('fails once');
  }),
);

async function sendFrom(first, unit) {
  for (let next = first; next < (limit ?? Number.POSITIVE_INFINITY); next += SENDS_AT_ONCE) {
    const numbers = Array.from({ length: SENDS_AT_ONCE }, (_, offset) => next + offset);
    note(`sending ${unit} ${next + SENDS_AT_ONCE}`);
    await Promise.all(numbers.map((n) => app.send(input, { unit, n }, { id: `${unit}/${n}` })));
    note(`confirmed ${unit} ${next + SENDS_AT_ONCE}`);
    if (limit === undefined) process.send('progress');
  }
}

await Promise.all(confirmed.map(sendFrom));
await finish(app, input);

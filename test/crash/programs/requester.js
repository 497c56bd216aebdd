import { queue } from 'beanpost';
import { bean, die, finish, never, note, settings, start } from './common.js';

const [front, back] = [queue('front'), queue('back')];

// With timers stopped, a deadlock cannot be broken by some wait that lapses.
const { setTimeout } = globalThis;
globalThis.setTimeout = (callback) => setTimeout(callback, 2 ** 30);

let running = 0;

async function begin(body, { message }) {
  note(`${message.redelivered ? 'reran' : 'ran'} ${body}`);
  if (!settings.isFirstLife) return;
  if (++running === 4) die();
  await never();
}

const beans = [
  bean('Front', front, { concurrency: 2 }, async (body, ctx) => {
    await begin(body, ctx);
    ctx.send(queue('done'), await ctx.request(back, `question of ${body}`));
  }),
  bean('Back', back, { concurrency: 2 }, async (body, ctx) => {
    await begin(body, ctx);
    return `answer to ${body}`;
  }),
];

await finish(await start(...(settings.responderFirst ? beans.reverse() : beans)), front, back);

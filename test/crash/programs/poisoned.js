import { setTimeout } from 'node:timers/promises';
import { queue } from 'beanpost';
import { bean, die, finish, never, note, settings, start } from './common.js';

const { attempts, isFirstLife } = settings;
const [work, other] = [queue('work'), queue('other')];
const options = { concurrency: 3, redelivery: { attempts } };
const NEIGHBOURS_AT_ONCE = 5;

let running = 0;
let crowd;
const crowded = new Promise((resolve) => {
  crowd = resolve;
});

async function handle(body, ctx) {
  note(`ran ${body}`);
  if (body === 'poison') {
    // The first crash takes every other running handler with it.
    if (isFirstLife) await crowded;
    die();
  }
  if (++running === NEIGHBOURS_AT_ONCE) crowd();
  await (isFirstLife ? never() : setTimeout(20));
  ctx.send(queue('done'), body);
}

await finish(await start(bean('Work', work, options, handle), bean('Other', other, options, handle)), work, other);

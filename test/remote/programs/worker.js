import { setTimeout } from 'node:timers/promises';
import { MessageDriven, queue } from 'beanpost';
import { start } from './common.js';

const unitOfOrder = ({ unit }) => unit;
const [input, output] = [queue('input', { unitOfOrder }), queue('output', { unitOfOrder })];

class Forward {
  async onMessage(body, ctx) {
    // An id of its own for each run, so that de-duplication cannot hide a repeated forward.
    ctx.send(output, body, { id: crypto.randomUUID() });
    if (body.n % 3 === 0) await setTimeout(1);
    if (body.n % 7 === 0 && ctx.message.deliveryCount === 1) throw new Error('fails once');
    if (process.connected) process.send('ran');
  }
}
MessageDriven(input, { concurrency: 4, redelivery: { attempts: 1000, delay: 1, maxDelay: 2 } })(Forward);

await start({ beans: [Forward] });

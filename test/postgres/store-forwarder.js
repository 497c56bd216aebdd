// Sends to "input" and forwards from there to "output", and reports each confirmed send, until it is told to stop.
import { createApp, MessageDriven, queue } from 'beanpost';
import { pino } from 'pino';

const [provider, name] = process.argv.slice(2);
const [input, output] = [queue('input'), queue('output')];

class Forward {
  onMessage(body, ctx) {
    // An id of its own for each run, so that de-duplication cannot hide a repeated forward.
    ctx.send(output, body, { id: crypto.randomUUID() });
  }
}

const logger = pino({}, { write: (line) => line.includes('standing by') && process.send('standing by') });
const app = createApp({ provider, logger, beans: [MessageDriven(input, { concurrency: 8 })(Forward)] });
let isSending = true;
process.on('disconnect', () => process.exit(1));
process.once('message', () => {
  isSending = false;
  process.channel.unref();
  void app.stop();
});

let next = 0;
async function keepSending() {
  while (isSending) {
    const body = `${name} ${next++}`;
    await app.send(input, body);
    process.send(body);
  }
}

try {
  await app.start();
  await Promise.all(Array.from({ length: 8 }, keepSending));
} catch (error) {
  process.send(error.code);
}

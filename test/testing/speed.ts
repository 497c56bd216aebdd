import { MessageDriven, queue } from 'beanpost';
import { createTestApp, type TestApp } from 'beanpost/testing';

const work = queue('work');
const done = queue('done');

class Forward {
  onMessage(body, ctx) {
    if (body === 'bad') throw new Error('down');
    ctx.send(done, body);
  }
}
MessageDriven(work)(Forward);

async function measure(name: string, runs: number, test: (app: TestApp) => Promise<void>) {
  const times: number[] = [];
  for (let run = 0; run < runs; run++) {
    const since = performance.now();
    const app = createTestApp({ beans: [Forward] }).allowErrors('down');
    await app.start();
    await test(app);
    await app.stop();
    times.push(performance.now() - since);
  }
  const median = times.toSorted((a, b) => a - b)[runs >> 1];
  console.log(`${name}: first ${times[0].toFixed(1)} ms, median ${median.toFixed(1)} ms`);
}

await measure('start and stop', 101, async () => {});
await measure('10 attempts', 101, async (app) => {
  await app.send(work, 'bad');
  await app.advance('10m');
  if (app.parked(work).length !== 1) throw new Error('It was not parked.');
});
await measure('10,000 messages', 7, async (app) => {
  await Promise.all(Array.from({ length: 10_000 }, (_, n) => app.send(work, n)));
  await app.settled();
  if (app.sent(done).length !== 10_000) throw new Error('Some are missing.');
});
await measure('a delay of 30 days', 3, async (app) => {
  await app.send(work, 1, { delay: '30d' });
  await app.advance('30d');
  if (app.sent(done).length !== 1) throw new Error('It was not delivered.');
});

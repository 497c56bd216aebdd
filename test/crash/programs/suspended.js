import { setTimeout } from 'node:timers/promises';
import { queue } from 'beanpost';
import { bean, start } from './common.js';

// Reports once its breaker's pause of production is stored.
const work = queue('work');
const breaker = { failures: 3, delay: '1h', maxDelay: '1h', pauseProduction: true };
const app = await start(bean('Failing', work, { breaker }, () => Promise.reject(new Error('down'))));
await app.transaction(({ send }) => [1, 2, 3, 4, 5].map((n) => send(work, n)));
while ((await app.admin.stats(work)).paused.length === 0) await setTimeout(5);
await app.send(queue('flush'), 0);
process.send('paused');

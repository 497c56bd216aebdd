import { setTimeout } from 'node:timers/promises';
import { createApp } from 'beanpost';
import { beans, bridges, orders, SKUS } from './shop.js';

const app = createApp({ beans, bridges, http: { port: Number(process.env.PORT ?? 4680) }, logger: false });
await app.start();

const folder = process.env.BEANPOST_URL?.match(/^file:(.+)/)?.[1] ?? '.beanpost';
console.log(`The console is at ${app.http.url}`);
console.log(`Its token is in ${process.env.BEANPOST_TOKEN ? 'BEANPOST_TOKEN' : `the file ${folder}/token`}`);
console.log('Some orders fail: find them under Failures, mend them and replay them. Ctrl+C stops the shop.');

for (let count = 1; app.health().status !== 'down'; count++) {
  const quantity = 1 + (count % 3);
  const order = {
    id: `A-${10_000 + count}`,
    sku: count % 70 === 5 ? 'TEA-ASAM' : (SKUS[count % SKUS.length] as string),
    quantity,
    postcode: count % 110 === 9 ? '' : String(10_000 + ((count * 7919) % 89_999)),
    total: quantity * 12.5,
  };
  // It is refused while production is paused in the console, and that customer is turned away.
  await app.send(orders, order, { properties: { channel: count % 4 === 0 ? 'shop' : 'web' } }).catch(() => {});
  const perSecond = 11 + 8 * Math.sin(performance.now() / 7_000);
  await setTimeout(1000 / perSecond);
}

import { setTimeout } from 'node:timers/promises';
import { queue } from 'beanpost';
import { start } from './common.js';

const UNITS = 12;
const input = queue('input', { unitOfOrder: ({ unit }) => unit });
const app = await start({ destinations: [input] });
let isEnough = false;
process.once('message', () => {
  isEnough = true;
});

/** With no ids, so that de-duplication cannot hide a repeated send. Resolves to how many were confirmed. */
async function send(unit) {
  let n = 0;
  while (!isEnough)
    await Promise.all([setTimeout(50), ...[n++, n++].map((each) => app.send(input, { unit, n: each }))]);
  return n;
}

process.send(await Promise.all(Array.from({ length: UNITS }, (_, unit) => send(unit))));

// A bean that inserts a row and sends a message, beside a bare pg loop: database.ts [concurrency] [rounds] [messages]
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { HOW_TO_GET_POSTGRES, installedPostgres, startPostgres } from '../support/postgres-server.js';

const [concurrency = 16, rounds = 5, count = 10_000] = process.argv.slice(2).map(Number);

const SUBJECTS = {
  bare: 'bare pg',
  byHand: 'bare pg, with an inbox row and an outbox row',
  outbox: 'bean, outbox',
  twoPhase: 'bean, two-phase',
};

function median(values: number[]) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] as number;
}

const server = await startPostgres(installedPostgres() ?? assert.fail(HOW_TO_GET_POSTGRES));
// Each has a process of its own, since tracking the current transaction slows every promise in a process.
const results = Object.entries(SUBJECTS).map(([subject, name]) => {
  const args = [subject, server.url(), String(concurrency), String(count)];
  const child = fork(new URL('database-subject.ts', import.meta.url), args);
  return { name, child, exited: once(child, 'exit'), runs: [] as { rate: number; ratio: number; trips: number }[] };
});
try {
  // The subjects take turns, so that a change in the machine's load reaches them all. Round 0 warms the code up.
  for (let round = 0; round <= rounds; round++) {
    let baseline: number | undefined;
    for (const { name, child, exited, runs } of results) {
      child.send('measure');
      const [result] = await Promise.race([once(child, 'message'), exited]);
      assert.ok(result?.rate, `${name} failed`);
      baseline ??= result.rate as number;
      if (round > 0) runs.push({ ...result, ratio: result.rate / baseline });
    }
  }
} finally {
  for (const { child } of results) child.kill();
  await server.stop();
}

console.log(`${count} transactions at concurrency ${concurrency}; the median of ${rounds} rounds\n`);
console.log('| Subject | Per second | Of bare pg (range) | Round trips each |\n|---|---|---|---|');
for (const { name, runs } of results) {
  const ratios = runs.map(({ ratio }) => ratio);
  const [middle, least, most] = [median(ratios), Math.min(...ratios), Math.max(...ratios)].map((n) => n.toFixed(2));
  const rate = Math.round(median(runs.map((run) => run.rate)));
  console.log(
    `| ${name} | ${rate} | ${middle}x (${least}-${most}) | ${median(runs.map((run) => run.trips)).toFixed(2)} |`,
  );
}

// Moves money from one account to another, in one database or between two, and sends a notice of each transfer.
import { setTimeout } from 'node:timers/promises';
import { createApp, queue } from 'beanpost';
import { postgres } from 'beanpost/postgres';
import pg from 'pg';
import { bean, die, note, providerWith, settings } from './common.js';

const transfers = queue('transfers');
const notices = queue('notices');

let stepsLeft = Number.POSITIVE_INFINITY;
let hasSettled = false;
let underWay = 0;

function step(name) {
  if (--stepsLeft > 0) return;
  note(name);
  die();
}

/** A call to a database or the broker is two steps: one while it is under way, and one when it has been answered. */
async function watched(name, calling) {
  step(`${name}: sent`);
  underWay++;
  const answer = await calling.finally(() => underWay--);
  step(`${name}: answered`);
  hasSettled ||= name === 'acknowledge' || name === 'decide';
  return answer;
}

function nameOf(sql) {
  if (sql.includes('pg_advisory')) return 'read the outbox';
  if (sql.startsWith('DELETE')) return 'clear the outbox';
  return sql.endsWith('COMMIT') ? 'COMMIT' : /^(PREPARE|COMMIT PREPARED)/.exec(sql)?.[0];
}

const pools = settings.urls.map((connectionString) =>
  new pg.Pool({ connectionString }).on('connect', (client) => {
    const query = client.query.bind(client);
    client.query = (sql, values) => {
      const name = nameOf(sql.text ?? sql);
      return name ? watched(name, query(sql, values)) : query(sql, values);
    };
  }),
);
const resources = pools.map((pool) => postgres(pool, { twoPhase: pools.length > 1, pollInterval: '1h' }));
const provider = providerWith((commit, ...args) => {
  const [sends, settlements, , decision] = args;
  if (sends[0]?.to.name === transfers.name) return commit(...args);
  return watched(decision ? 'decide' : settlements.length > 0 ? 'acknowledge' : 'relay', commit(...args));
});

const BOOK = `WITH entry AS (INSERT INTO entries VALUES ($1, $2))
  UPDATE accounts SET balance = balance + $4 WHERE name = $2 AND branch = $3`;
const options = { resources, concurrency: 4, redelivery: { attempts: 20, delay: 20 } };

const Transfer = bean('Transfer', transfers, options, async (id, { send }) => {
  await resources[0].query(BOOK, [id, 'payer', id % 5, -id]);
  step('debited');
  await resources.at(-1).query(BOOK, [id, 'payee', id % 5, id]);
  send(notices, id);
});
const Notify = bean('Notify', notices, options, (id) =>
  resources[0].query(`INSERT INTO entries VALUES ($1, 'notice')`, [id]),
);

const app = createApp({ provider, beans: [Transfer], destinations: [notices], logger: false });

async function untilAtMost(most, destination) {
  for (;;) {
    const { current, pending } = await app.admin.stats(destination);
    if (current + pending <= most) return;
    await setTimeout(5);
  }
}

await app.start();
await untilAtMost(0, transfers);
let last = 0;
if (settings.dieAt) {
  last = settings.dieAt;
  stepsLeft = settings.dieAt;
  hasSettled = false;
  await app.send(transfers, last);
  while (!hasSettled || underWay > 0) await setTimeout(5);
  stepsLeft = Number.POSITIVE_INFINITY;
  await app.addBean(Notify);
} else {
  let isWanted = true;
  process.once('message', () => {
    isWanted = false;
  });
  await app.addBean(Notify);
  while (isWanted) {
    await Promise.all(Array.from({ length: 20 }, () => app.send(transfers, ++last)));
    await untilAtMost(20, transfers);
  }
}
process.once('message', async () => {
  await untilAtMost(0, transfers);
  await untilAtMost(0, notices);
  await app.stop();
  await Promise.all(pools.map((pool) => pool.end()));
  process.exit(0);
});
process.send(last);

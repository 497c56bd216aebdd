// Sends its jobs, writes each to a database if it has one, and passes each on. Only BEANPOST_FAULTS makes it fail.
import { setTimeout } from 'node:timers/promises';
import { createApp, queue } from 'beanpost';
import { bean, note, settings } from '../../crash/programs/common.js';

const { provider, database, twoPhase, first, count } = settings;
const jobs = queue('jobs');
const done = queue('done');

async function connect() {
  const [{ postgres }, { default: pg }] = await Promise.all([import('beanpost/postgres'), import('pg')]);
  return postgres(new pg.Pool({ connectionString: database }), { twoPhase });
}

const db = database && (await connect());
const options = { resources: db ? [db] : [], redelivery: { attempts: 100, delay: 1, maxDelay: 1 } };
const Worker = bean('Worker', jobs, options, async (job, ctx) => {
  await db?.query('INSERT INTO items (name) VALUES ($1)', [job]);
  ctx.send(done, job);
  if (job === first && !ctx.message.redelivered) throw new Error('so that there is a rollback');
});

const app = createApp({ provider, beans: [Worker], destinations: [done], logger: false });
await app.start();
for (let job = first; job < first + count; job++) {
  await app.send(jobs, job);
  note(job);
}
await setTimeout(60_000);

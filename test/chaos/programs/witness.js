// Does the workload's sends, writes and calls, and records each in the history.
import { hash } from 'node:crypto';
import { recorderOf } from '../recorder.js';

export const settings = JSON.parse(process.argv[2]);
export const record = recorderOf(settings.history, settings.life);

let count = 0;
/** Unique in the whole history. */
export const newName = () => `${settings.life}/${++count}`;

/** The same for a body and for its JSON, which is what a bean on an error destination gets. */
export function digestOf(body) {
  const fields = Object.entries(body).filter(([, value]) => value !== undefined);
  const texts = fields.map(([name, value]) => `${name}=${value instanceof Date ? value.toISOString() : value}`);
  return hash('sha256', texts.sort().join()).slice(0, 12);
}

/** Makes a body, and records that `work` is about to send it, for each of the sources in `reaches` to get. */
export function announce(work, reaches, { key, fate, unit, n }, { timeToLive, delay } = {}) {
  const body = {
    key,
    cause: work,
    fate,
    unit,
    n,
    when: fate === 'invalid' ? 'soon' : new Date(),
    amount: fate === 'invalid' ? 'plenty' : 2n ** 70n + BigInt(count),
    filler: fate === 'unsendable' ? Number.NaN : `${key} ü€😀 `.repeat(1 + (count % 60)),
  };
  record('sending', { work, reaches, key, fate, unit, n, timeToLive, delay, digest: digestOf(body) });
  return body;
}

export function write(work, database, table, key) {
  record('writing', { work, table, key });
  return database.query(`INSERT INTO ${table} VALUES ($1, $2)`, [key, work]);
}

/** Records a call that has `deadline` ms to end, and how it ends. */
export async function call(kind, deadline, perform) {
  const work = newName();
  record('called', { work, kind, deadline });
  try {
    const result = await perform(work);
    record('resolved', { work, answer: result?.answer });
    return result;
  } catch (error) {
    record('rejected', { work, name: error.name, code: error.code, message: error.message });
    throw error;
  }
}

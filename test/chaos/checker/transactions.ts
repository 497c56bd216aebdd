// Promise 3, for messages and for rows: work that failed leaves nothing, and work that commits does so whole and once.
import { isBinding } from './delivery.js';
import { groupBy, type History, sightingsOf, type Work } from './history.js';

/** For each send and write of the work, whether it was seen to take effect. */
function effectsIn(history: History) {
  const rows = new Set(history.all('row').map(({ table, work }) => `${table} ${work}`));
  return ({ sends, writes }: Work) => [
    ...writes.map(({ table, work }) => rows.has(`${table} ${work}`)),
    ...sends.flatMap(({ reaches, key, work }) =>
      reaches.map((source) => sightingsOf(history.message(source, key)).some(({ start }) => start.cause === work)),
    ),
  ];
}

function hasFailed({ traits }: History, { start, end }: Work) {
  if (start.type === 'began') return end?.type !== 'ended' || end.outcome !== 'returned';
  if (start.kind === 'request' || end?.type !== 'rejected' || end.code === 'OUTCOME_UNKNOWN') return false;
  // Where a commit is not atomic, one that fails may have sent a part.
  return traits.isAtomic || start.kind === 'send' || end.code === 'CHANGED_MIND';
}

export function* rollback(history: History) {
  const effectsOf = effectsIn(history);
  for (const [name, work] of history.works) {
    if (hasFailed(history, work) && effectsOf(work).includes(true)) yield `${name} failed, and yet took effect`;
  }
}

export function* atomicity(history: History) {
  const effectsOf = effectsIn(history);
  const isAtomic = (work: Work) => history.traits.isAtomic || work.writes.length > 0;
  for (const [name, work] of history.works) {
    if (isAtomic(work) && new Set(effectsOf(work)).size > 1) yield `${name} took effect only in part`;
  }
  for (const { name, runs, parkings } of history.messages) {
    const effective = runs.filter((run) => isAtomic(run) && effectsOf(run).includes(true));
    if (effective.length > 1) yield `${effective.length} runs of ${name} took effect`;
    if (history.traits.isAtomic && effective.length > 0 && parkings.length > 0)
      yield `${name} took effect, and was parked`;
  }
}

export function* rows(history: History) {
  const found = groupBy(history.all('row'), ({ table, key }) => `${key} in ${table}`);
  for (const [row, writes] of groupBy(history.all('writing'), ({ table, key }) => `${key} in ${table}`)) {
    const count = found.get(row)?.length ?? 0;
    const isOwed = writes.some((each) => isBinding(history, history.workOf(each)));
    if (count > 1 || (isOwed && count === 0)) yield `there are ${count} rows for ${row}`;
  }
}

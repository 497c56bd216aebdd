// Promises 1, 2 and 6: what is sent arrives, unchanged, and no more often than its provider allows.
import { groupBy, type History, hasReturned, isRequest, type Run, sightingsOf, type Work } from './history.js';

/** Bridged exactly once to a built-in broker, or behind an inbox: these see no repeats on any provider. */
const DEDUPLICATED = ['archive', 'placed.ledger'];

/** Whether the work's effects are owed. A run that returned is followed by its commit, another run, or a parking. */
export function isBinding(history: History, { start, end, committed }: Work) {
  if (start.type === 'called') return start.kind !== 'request' && end?.type === 'resolved';
  if (committed) return true;
  return (
    end?.type === 'ended' && end.outcome === 'returned' && !history.message(start.source, start.key).parkings.length
  );
}

export function* loss(history: History) {
  for (const message of history.messages) {
    const { name, sendings, runs, parkings } = message;
    const isOwed = runs.length > 0 || sendings.some((each) => isBinding(history, history.workOf(each)));
    if (isOwed && !isRequest(message) && !runs.some(hasReturned) && parkings.length === 0) {
      yield `${name} was neither handled nor parked`;
    }
  }
}

export function* leftovers(history: History) {
  for (const { place, count } of history.all('left')) yield `${place} still holds ${count}`;
}

export function* duplicate(history: History) {
  for (const message of history.messages) {
    const { name, source, runs } = message;
    if (isRequest(message)) continue;
    const repeat = repeatAmong(history, sightingsOf(message));
    if (!repeat) continue;
    const isOnce = history.traits.isAtomic || (DEDUPLICATED.includes(source) && repeatAmong(history, runs));
    if (isOnce) yield `${name} was seen again, in ${repeat.start.work}, though it had been settled`;
    else if (history.disturbancesOf(message, repeat.start.at).length === 0) yield `${name} was repeated with no fault`;
  }
}

/** A run that commits as well as another, or begins after another has committed, and not for being out of touch. */
function repeatAmong(history: History, runs: Run[]) {
  const [first] = runs.filter(({ committed }) => committed).sort((a, b) => a.start.at - b.start.at);
  const settledAt = first?.committed?.at ?? Number.POSITIVE_INFINITY;
  return runs.find((run) => run !== first && (run.committed || (run.start.at > settledAt && !history.mayBeStale(run))));
}

/** A repeat can be told by its id, and only a repeat has that id. */
export function* identity(history: History) {
  for (const message of history.messages) {
    const ids = new Set(sightingsOf(message).map(({ start }) => start.id));
    if (ids.size > 1) yield `${message.name} came with the ids ${[...ids].join(' and ')}`;
  }
  for (const [id, runs] of groupBy(history.all('began'), ({ source, id }) => `${id} in ${source}`)) {
    if (new Set(runs.map(({ key }) => key)).size > 1) yield `different messages had the id ${id}`;
  }
}

export function* content(history: History) {
  for (const message of history.messages) {
    for (const { start } of sightingsOf(message)) {
      const sent = message.sendings.find(({ work }) => work === start.cause);
      if (!sent) yield `${message.name} was never sent there`;
      else if (sent.digest !== start.digest) yield `${message.name} was changed on its way`;
      else if (!start.failure && !start.isTyped) yield `${message.name} lost its date or its bigint`;
    }
  }
  for (const sending of history.all('sending')) {
    const { end } = history.workOf(sending);
    if (sending.fate === 'unsendable') {
      if (end?.type === 'resolved') yield `${sending.key} was accepted, though JSON would change it`;
    } else if (end?.type === 'rejected' && end.code === 'INVALID_BODY')
      yield `${sending.key} was refused: ${end.message}`;
  }
}

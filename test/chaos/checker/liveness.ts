// Promise 8, as far as a history shows it: calls end, processes live, and messages flow again after each fault.
import type { History } from './history.js';

/** For a busy machine. A wait with no deadline outlasts any allowance. */
const ALLOWANCE = 15_000;

export function* deadlines(history: History) {
  const lastAt = history.events.at(-1)?.at ?? 0;
  for (const called of history.all('called')) {
    const { kind, work, at, deadline = Number.POSITIVE_INFINITY } = called;
    const took = Math.min(history.endOf(history.workOf(called)), lastAt) - at;
    if (took > deadline + ALLOWANCE)
      yield `the ${kind} ${work} took ${Math.round(took)} ms, with a deadline of ${deadline}`;
  }
}

export function* survival(history: History) {
  for (const { life, how, wasExpected } of history.all('exited')) if (!wasExpected) yield `${life} died: ${how}`;
  for (const { waitingFor } of history.all('stuck')) yield `gave up waiting for ${waitingFor}`;
}

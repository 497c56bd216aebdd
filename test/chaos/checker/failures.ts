// Promise 4, and the part of promise 2 that says where a message is parked, and why.
import type { Failure } from './events.js';
import { groupBy, type History, isRequest, type Message, neighbours, type Run } from './history.js';

/** Due times are whole milliseconds of the wall clock, and the history's are neither. */
const ROUNDING = 5;

const countOf = (runs: Run[], outcome: string) => runs.filter(({ end }) => end?.outcome === outcome).length;

function isJustified(history: History, message: Message, { reason, attempts }: Failure, at: number) {
  const { runs, sendings } = message;
  switch (reason) {
    case 'business':
      return countOf(runs, 'declined') > 0;
    case 'invalid':
      return sendings.some(({ fate }) => fate === 'invalid');
    case 'expired':
      return sendings.some(({ timeToLive }) => timeToLive !== undefined);
    case 'crash':
      return attempts >= history.traits.attempts && history.disturbancesOf(message, at).length > 0;
    default:
      // A request is given up once its caller would be gone before the retry.
      return reason === 'error' && (attempts >= history.traits.attempts || isRequest(message));
  }
}

export function* parking(history: History) {
  for (const message of history.messages) {
    for (const { start } of message.parkings) {
      const { failure, source, at } = start;
      const place = `${message.source}.${failure?.reason === 'expired' ? 'expired' : 'errors'}`;
      if (source !== place || failure?.origin !== message.source || !failure.error) {
        yield `${message.name} is in ${source} with the failure ${JSON.stringify(failure)}`;
      } else if (!isJustified(history, message, failure, at)) {
        yield `${message.name} was parked without cause: ${JSON.stringify(failure)}`;
      }
    }
  }
}

/** Each rough fault can cost a message one attempt, or lose the record of one. An orderly restart can do neither. */
export function* attempts(history: History) {
  const { attempts: allowed, isAtomic } = history.traits;
  for (const message of history.messages) {
    const { name, source, runs, parkings, sendings } = message;
    const last = parkings.at(-1) ?? runs.at(-1);
    if (!last || isRequest(message)) continue;
    const disturbances = history.disturbancesOf(message, Math.max(last.start.at, runs.at(-1)?.start.at ?? 0));
    const leeway = disturbances.filter(({ isGentle }) => !isGentle).length;
    const failure = parkings[0]?.start.failure;
    const finished = runs.length - (leeway === 0 ? countOf(runs, 'aborted') : 0);
    if (failure?.reason === 'error' && finished + leeway < allowed) yield `${name} was parked after ${finished} runs`;
    if (sendings[0]?.fate === 'invalid' && runs.length > 0) yield `${name} ran, though it fails its schema`;
    if (sendings[0]?.fate === 'poison' && isAtomic && runs.length > allowed)
      yield `${name} killed ${runs.length} times`;

    // On RabbitMQ each copy has attempts of its own, and those of an ordered queue can start again at a hand-over.
    if (!isAtomic && (leeway > 0 || (source === 'orders' && disturbances.length > 0))) continue;
    const [threw, declined] = [countOf(runs, 'threw'), countOf(runs, 'declined')];
    if (sendings[0]?.fate === 'doomed' && threw > allowed + leeway) yield `${name} failed ${threw} times`;
    if (declined > 1 + leeway) yield `${name} was retried after a BusinessError`;
  }
}

/** A retry waits twice as long each time, a delay is kept, and nothing expires before its time. */
export function* timing(history: History) {
  for (const message of history.messages) {
    const { name, runs, parkings, sendings } = message;
    const isEarly = ({ start }: Run, due: number) =>
      start.at < due - ROUNDING && history.disturbancesOf(message, start.at).length === 0;
    let wait = history.traits.retryDelay;
    for (const [{ end }, retry] of neighbours(runs)) {
      if (end?.outcome !== 'threw') break;
      if (isEarly(retry, end.at + wait)) yield `${name} was retried in less than ${wait} ms`;
      wait *= 2;
    }
    const [sent] = sendings;
    if (sent?.delay && runs[0] && isEarly(runs[0], sent.at + sent.delay))
      yield `${name} came before its delay was over`;
    const expiry = parkings.find(({ start }) => start.failure?.reason === 'expired');
    if (sent?.timeToLive && expiry && isEarly(expiry, sent.at + sent.timeToLive)) yield `${name} expired early`;
  }
}

export function* instances(history: History) {
  for (const [instance, starts] of groupBy(history.all('began'), ({ instance }) => instance)) {
    for (const [before] of neighbours(starts)) {
      if ((history.workOf(before) as Run).end?.outcome === 'threw')
        yield `instance ${instance} ran again after it threw`;
    }
  }
}

export function* replies(history: History) {
  for (const { name, key, runs, parkings } of history.messages.filter(isRequest)) {
    const { end } = history.works.get(key) ?? {}; // A request is named after its call.
    if (end?.type === 'resolved' && (end.answer !== key || countOf(runs, 'returned') === 0)) {
      yield `${name} got an answer that no handler gave it`;
    }
    if (end?.type !== 'rejected') continue;
    const isDeclined = parkings.length > 0 && parkings.every(({ start }) => start.failure?.reason === 'business');
    const isRight =
      end.name === 'BusinessError'
        ? end.code === 'DECLINED' && countOf(runs, 'declined') > 0
        : !(isDeclined && end.code === 'REQUEST_FAILED');
    if (!isRight) yield `${name} rejected with ${end.name} ${end.code}`;
  }
}

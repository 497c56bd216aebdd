// Promise 5: the messages of a unit are handled one at a time, in the order they were sent.
import { groupBy, type History, hasReturned, type Message, type Run } from './history.js';

interface Turn {
  readonly message: Message;
  readonly n: number;
  readonly run: Run;
}

/** The runs of each unit in each source, in the order they began. */
function unitsOf(history: History) {
  const turns = history.messages.flatMap((message) => {
    const { unit, n = 0 } = message.sendings[0] ?? {};
    return unit === undefined ? [] : message.runs.map((run) => ({ unit, message, n, run }));
  });
  turns.sort((a, b) => a.run.start.at - b.run.start.at);
  return groupBy(turns, ({ unit, message }) => `${unit} ${message.source}`).values();
}

export function* order(history: History) {
  for (const turns of unitsOf(history)) {
    let furthest: Turn | undefined;
    for (const turn of turns) {
      const { message, n, run } = turn;
      if (!furthest || n >= furthest.n) {
        furthest = turn;
        continue;
      }
      const overtakenAt = (furthest.message.runs[0] as Run).start.at;
      const wasHandled = message.runs.some((each) => hasReturned(each) && history.endOf(each) < overtakenAt);
      const wasFinished = wasHandled || message.parkings.length > 0;
      // On RabbitMQ, what was finished can come again after a fault.
      const mayRepeat = !history.traits.isAtomic && history.disturbancesOf(message, run.start.at).length > 0;
      if (!wasFinished || !(mayRepeat || history.mayBeStale(turn.run)))
        yield `${message.name} ran after ${furthest.message.key}`;
    }
  }
}

export function* overlap(history: History) {
  for (const turns of unitsOf(history)) {
    let running: Turn[] = [];
    for (const turn of turns) {
      running = running.filter(({ run }) => history.endOf(run) > turn.run.start.at);
      for (const other of running) {
        if (history.mayBeStale(other.run) || history.mayBeStale(turn.run)) continue;
        yield `${turn.message.name} began while ${other.message.key} was running`;
      }
      running.push(turn);
    }
  }
}

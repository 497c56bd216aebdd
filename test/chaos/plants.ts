// Each plant breaks one promise in a copy of a sound history, and returns the name by which a report must point at it.
import type { CheckName } from './checker/check.js';
import type { Event, Fate } from './checker/events.js';
import { History, type Message, type Run, type Work } from './checker/history.js';

/** A history to tamper with. Its indexes go on showing the original's order, and share its events. */
export class Forgery {
  events: Event[];
  readonly original: History;

  constructor(events: readonly Event[]) {
    this.events = structuredClone([...events]);
    this.original = new History([...this.events]);
  }

  /** The first in `source` that had this fate and met it: a `fine` one ran once, and committed. */
  find(source: string, fate: Fate, isWanted: (message: Message) => unknown = () => true) {
    const found = this.original.messages.find(
      (each) =>
        each.source === source &&
        each.sendings[0]?.fate === fate &&
        (fate !== 'fine' || (each.runs.length === 1 && each.runs[0]?.committed)) &&
        isWanted(each),
    );
    if (!found) throw new Error(`The history has no such ${fate} message in ${source}.`);
    return { ...found, first: found.runs[0] as Run, last: found.runs.at(-1) as Run, parked: found.parkings[0] as Run };
  }

  /** Two orders of one unit, the second of which came straight after the first. */
  successiveOrders() {
    const before = ({ sendings: [sent] }: Message) =>
      this.original.message('orders', `${sent?.unit}#${Number(sent?.n) - 1}`);
    const second = this.find(
      'orders',
      'fine',
      (each) => before(each).runs.length === 1 && before(each).runs[0]?.committed,
    );
    return [before(second).runs[0] as Run, second.first] as const;
  }

  remove(isUnwanted: (event: Event) => boolean) {
    this.events = this.events.filter((event) => !isUnwanted(event));
  }

  erase({ start }: Work) {
    this.remove((event) => 'work' in event && event.work === start.work);
  }

  /** Adds an event that comes after all others. */
  add(event: object) {
    this.events.push({ by: 'app1', ...event, at: (this.events.at(-1) as Event).at + 1_000 } as Event);
  }

  /** The same run once more, on a new instance. */
  repeat({ start, end, committed }: Run, changes: Partial<Event<'began'>> = {}) {
    const work = `planted/${this.events.length}`;
    for (const event of [{ ...start, instance: work, ...changes }, end, committed])
      if (event) this.add({ ...event, work });
  }

  /** Delivers what `work` announced, as a job is delivered. */
  deliver({ sends: [sending] }: Work) {
    const { key, digest, work, reaches } = sending as Event<'sending'>;
    this.repeat(this.find('jobs', 'fine').first, { source: reaches[0], key, id: key, digest, cause: work });
    return work;
  }

  workThat(isWanted: (work: Work) => unknown) {
    return [...this.original.works.values()].find(isWanted) as Work;
  }
}

function shift({ start, end, committed }: Run, to: number) {
  const by = to - start.at;
  for (const event of [start, end, committed]) if (event) event.at += by;
}

const codeOf = ({ end }: Work) => end?.type === 'rejected' && end.code;

type Plant = [check: CheckName, what: string, plant: (forgery: Forgery) => string];

export const plants: Plant[] = [
  [
    'loss',
    'a confirmed send that never arrives',
    (forgery) => {
      const { first, key } = forgery.find('jobs', 'fine');
      forgery.erase(first);
      return key;
    },
  ],
  [
    'loss',
    'a message that does not cross the bridge',
    (forgery) => {
      const { first, key } = forgery.find('archive', 'fine');
      forgery.erase(first);
      return key;
    },
  ],
  [
    'loss',
    'a failed message that is not parked',
    (forgery) => {
      const { parked, key } = forgery.find('jobs', 'declined', ({ parkings }) => parkings.length);
      forgery.erase(parked);
      return key;
    },
  ],
  [
    'leftovers',
    'a message that stays in its queue',
    (forgery) => {
      forgery.add({ type: 'left', place: 'invoices', count: 1 });
      return 'invoices';
    },
  ],
  [
    'duplicate',
    'a message that is handled twice',
    (forgery) => {
      const { first, key } = forgery.find('jobs', 'fine');
      forgery.repeat(first);
      return key;
    },
  ],
  [
    'identity',
    'a retry with another id',
    (forgery) => {
      const { last, key } = forgery.find('jobs', 'flaky', ({ runs }) => runs.length > 1);
      last.start.id = 'another';
      return key;
    },
  ],
  [
    'identity',
    'two messages with one id',
    (forgery) => {
      const [first, second] = forgery.successiveOrders();
      second.start.id = first.start.id;
      return first.start.id;
    },
  ],
  [
    'content',
    'a changed body',
    (forgery) => {
      const { first, key } = forgery.find('notices', 'fine');
      first.start.digest = 'another';
      return key;
    },
  ],
  [
    'content',
    'a date that arrives as text',
    (forgery) => {
      const { first, key } = forgery.find('archive', 'fine');
      first.start.isTyped = false;
      return key;
    },
  ],
  [
    'content',
    'a message that passes a selector which it does not match',
    (forgery) => {
      const { first, key } = forgery.find('placed.ledger', 'fine', ({ sendings }) => sendings[0]?.reaches.length === 1);
      forgery.repeat(first, { source: 'placed.transfer' });
      return key;
    },
  ],
  [
    'content',
    'a NaN that is accepted',
    (forgery) => {
      const {
        sendings: [sent],
        key,
      } = forgery.find('jobs', 'unsendable');
      Object.assign(forgery.original.workOf(sent as Event<'sending'>).end as object, { type: 'resolved' });
      return key;
    },
  ],
  [
    'rollback',
    "a failed handler's send",
    (forgery) => forgery.deliver(forgery.find('orders', 'declined', ({ runs }) => runs.length).first),
  ],
  [
    'rollback',
    'a send of a transaction that threw',
    (forgery) => forgery.deliver(forgery.workThat((work) => codeOf(work) === 'CHANGED_MIND')),
  ],
  [
    'atomicity',
    'a two-phase commit that reached one database',
    (forgery) => {
      const { work } = forgery.find('placed.transfer', 'fine').first.start;
      forgery.remove((event) => event.type === 'row' && event.table === 'credits' && event.work === work);
      return work;
    },
  ],
  [
    'atomicity',
    'a row whose message stayed behind',
    (forgery) => {
      const { first } = forgery.find('archive', 'fine');
      forgery.erase(first);
      return first.start.cause;
    },
  ],
  [
    'rows',
    'a row that is written twice',
    (forgery) => {
      const [row] = forgery.original.all('row') as [Event<'row'>];
      forgery.add(row);
      return row.key;
    },
  ],
  [
    'parking',
    'a sound message that is parked as invalid',
    (forgery) => {
      const { parked, key } = forgery.find('jobs', 'declined', ({ parkings }) => parkings.length);
      Object.assign(parked.start.failure as object, { reason: 'invalid' });
      return key;
    },
  ],
  [
    'parking',
    'a parked message with the wrong origin',
    (forgery) => {
      const { parked, key } = forgery.find('jobs', 'declined', ({ parkings }) => parkings.length);
      Object.assign(parked.start.failure as object, { origin: 'orders' });
      return key;
    },
  ],
  [
    'attempts',
    'an attempt too few',
    (forgery) => {
      const { last, key } = forgery.find('orders', 'doomed', ({ parkings }) => parkings.length);
      forgery.erase(last);
      return key;
    },
  ],
  [
    'attempts',
    'an attempt too many',
    (forgery) => {
      const { last, key } = forgery.find('orders', 'doomed', ({ parkings }) => parkings.length);
      forgery.repeat(last);
      return key;
    },
  ],
  [
    'attempts',
    'a BusinessError that is retried',
    (forgery) => {
      const { last, key } = forgery.find('jobs', 'declined', ({ parkings }) => parkings.length);
      forgery.repeat(last);
      return key;
    },
  ],
  [
    'attempts',
    'a crash loop that goes on too long',
    (forgery) => {
      const { last, sendings, key } = forgery.find('orders', 'doomed', ({ parkings }) => parkings.length);
      for (const sending of sendings) sending.fate = 'poison';
      forgery.repeat(last);
      return key;
    },
  ],
  [
    'timing',
    'a retry that does not wait',
    (forgery) => {
      const { first, runs, key } = forgery.find('jobs', 'flaky', ({ runs }) => runs.length > 1);
      shift(runs[1] as Run, Number(first.end?.at) + 1);
      return key;
    },
  ],
  [
    'instances',
    'an instance that is kept after a throw',
    (forgery) => {
      const { first, last } = forgery.find('jobs', 'flaky', ({ runs }) => runs.length > 1);
      last.start.instance = first.start.instance;
      return first.start.instance;
    },
  ],
  [
    'replies',
    "another caller's answer",
    (forgery) => {
      const answered = forgery.original.all('resolved').find(({ answer }) => answer) as Event<'resolved'>;
      answered.answer = 'another';
      return answered.work;
    },
  ],
  [
    'replies',
    'a BusinessError that reaches its caller as another',
    (forgery) => {
      const { start, end } = forgery.workThat((work) => codeOf(work) === 'DECLINED');
      Object.assign(end as object, { name: 'BeanpostError', code: 'REQUEST_FAILED' });
      return start.work;
    },
  ],
  [
    'order',
    'two messages of a unit that swap places',
    (forgery) => {
      const [first, second] = forgery.successiveOrders();
      shift(first, Number(second.end?.at) + 1);
      return first.start.key;
    },
  ],
  [
    'overlap',
    'two messages of a unit that run at once',
    (forgery) => {
      const [first, second] = forgery.successiveOrders();
      shift(second, (first.start.at + Number(first.end?.at)) / 2);
      return second.start.key;
    },
  ],
  [
    'deadlines',
    'a send that hangs',
    (forgery) => {
      const { start } = forgery.workThat(({ start }) => start.type === 'called' && start.kind === 'send');
      start.at -= 60_000;
      return start.work;
    },
  ],
  [
    'survival',
    'a process that dies by itself',
    (forgery) => {
      forgery.add({ type: 'exited', life: 'app2', how: '1', wasExpected: false });
      return 'app2';
    },
  ],
];

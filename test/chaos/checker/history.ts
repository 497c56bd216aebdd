import type { Event, EventType, Traits } from './events.js';

/** One call, or one run of a handler, with what it tried to do. */
export interface Work {
  readonly start: Event<'called' | 'began'>;
  end?: Event<'resolved' | 'rejected' | 'ended'>;
  committed?: Event<'committed'>;
  readonly sends: Event<'sending'>[];
  readonly writes: Event<'writing'>[];
}

export interface Run extends Work {
  readonly start: Event<'began'>;
  end?: Event<'ended'>;
}

/** One message in one queue or subscription. */
export interface Message {
  readonly source: string;
  readonly key: string;
  /** For reports. */
  readonly name: string;
  readonly sendings: Event<'sending'>[];
  readonly runs: Run[];
  /** The runs of the beans on its error and expiration destinations. */
  readonly parkings: Run[];
}

interface Disturbance {
  readonly from: number;
  readonly until: number;
  readonly isGentle: boolean;
}

/** The events of one campaign, gathered by work and by message. */
export class History {
  readonly traits: Traits;
  readonly works = new Map<string, Work>();
  readonly messages: Message[] = [];
  private readonly byName = new Map<string, Message>();
  private readonly byType = new Map<EventType, Event[]>();
  private readonly births = new Map<string, number>();
  private readonly disturbances: Disturbance[];

  constructor(readonly events: readonly Event[]) {
    this.byType = groupBy(events, ({ type }) => type);
    for (const event of events) this.add(event);
    this.traits = (this.all('setUp')[0] as Event<'setUp'>).traits;
    const recoveries = new Map(this.all('recovered').map(({ fault, at }) => [fault, at]));
    this.disturbances = [
      ...this.all('fault').map(({ fault, at, isGentle }) => ({
        from: at,
        until: recoveries.get(fault) ?? Number.POSITIVE_INFINITY,
        isGentle,
      })),
      // One poisonous message kills several times.
      ...this.all('sending')
        .filter(({ fate }) => fate === 'poison')
        .flatMap(({ key }) => this.message('jobs', key).runs)
        .map(({ start: { at } }) => ({ from: at, until: at, isGentle: false })),
      ...this.all('disconnected').map(({ at }) => ({ from: at - NOTICING, until: at + NOTICING, isGentle: false })),
    ];
  }

  all<Type extends EventType>(type: Type) {
    return (this.byType.get(type) ?? []) as Event<Type>[];
  }

  message(source: string, key: string): Message {
    const name = `${key} in ${source}`;
    let message = this.byName.get(name);
    if (!message) {
      message = { source, key, name, sendings: [], runs: [], parkings: [] };
      this.byName.set(name, message);
      this.messages.push(message);
    }
    return message;
  }

  workOf({ work }: { work: string }) {
    return this.works.get(work) as Work;
  }

  /** When the work ended, or its process did. */
  endOf({ start, end }: Work) {
    return (end ?? this.all('exited').find(({ life }) => life === start.by))?.at ?? Number.POSITIVE_INFINITY;
  }

  disturbancesBetween(from: number, until: number) {
    return this.disturbances.filter((each) => each.from <= until && each.until >= from);
  }

  /** Those since the first send of the message, or of the one that it follows from. */
  disturbancesOf({ key }: Message, until: number) {
    return this.disturbancesBetween(this.births.get(key) ?? until, until);
  }

  /** Whether its process may have lost the message to another, unawares. Such a run cannot commit on an atomic broker. */
  mayBeStale(run: Run) {
    const { canOverlap, isAtomic } = this.traits;
    const disturbances = this.disturbancesBetween(run.start.at, this.endOf(run));
    if (run.end?.outcome === 'aborted') return disturbances.length > 0;
    if (!canOverlap || (isAtomic && run.committed && run.writes.length === 0)) return false;
    return disturbances.some(({ isGentle }) => !isGentle);
  }

  private add(event: Event) {
    switch (event.type) {
      case 'called':
        this.works.set(event.work, { start: event, sends: [], writes: [] });
        break;
      case 'began': {
        const run = { start: event, sends: [], writes: [] };
        const origin = event.source.replace(/\.(errors|expired)$/, '');
        this.works.set(event.work, run);
        this.message(origin, event.key)[origin === event.source ? 'runs' : 'parkings'].push(run);
        break;
      }
      case 'resolved':
      case 'rejected':
      case 'ended':
        this.workOf(event).end = event;
        break;
      case 'committed':
        this.workOf(event).committed = event;
        break;
      case 'sending':
        this.workOf(event).sends.push(event);
        if (!this.births.has(event.key)) this.births.set(event.key, event.at);
        for (const source of event.reaches) this.message(source, event.key).sendings.push(event);
        break;
      case 'writing':
        this.workOf(event).writes.push(event);
    }
  }
}

/** A connection that nobody cut can be lost too, on a busy machine. Its two ends notice within this many ms of each other. */
const NOTICING = 3_000;

export const hasReturned = ({ end }: Run) => end?.outcome === 'returned';

/** Every time that the message was seen, by its bean or once parked. */
export const sightingsOf = ({ runs, parkings }: Message) => [...runs, ...parkings];

export const isRequest = ({ source }: Message) => source === 'quotes';

export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key) {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(item);
  }
  return groups;
}

/** Each item, with the one before it. */
export function* neighbours<Item>(items: readonly Item[]): Generator<[Item, Item]> {
  for (let index = 1; index < items.length; index++) yield [items[index - 1] as Item, items[index] as Item];
}

import type { UnitOfWork } from '../../../src/core/message.js';

export interface Modelled {
  readonly id: string;
  readonly priority: number;
  readonly type: string;
  readonly rank: number;
  readonly unit: string | undefined;
  readonly expiration: number | undefined;
  readonly persistent: boolean;
  /** While it waits for the rest of its unit of work. */
  readonly part?: (UnitOfWork & { readonly deadline: number }) | undefined;
  /** For a gathered unit of work, the ids of its parts. */
  readonly gathered?: readonly string[] | undefined;
  due: number;
  attempts: number;
  interrupted: boolean;
  /** The consumer that has it. */
  holder: number | undefined;
}

export type Sent = Omit<Modelled, 'part'> & { readonly unitOfWork: UnitOfWork | undefined };

export const GATHERING_TIME = 70;

/** A queue as its promises read: one list in order of arrival, searched afresh for every answer. */
export class ReferenceQueue {
  messages: Modelled[] = [];
  expired: Modelled[] = [];
  private readonly completed = new Set<string>();

  constructor(
    private readonly now: () => number,
    private readonly sorted: boolean,
  ) {}

  /** Takes all or, if one is a part that does not fit its unit, none. */
  send(sends: readonly Sent[]): boolean {
    const before = [...this.messages];
    for (const { unitOfWork, ...message } of sends) {
      if (unitOfWork && !this.fits(unitOfWork)) {
        this.messages = before;
        return false;
      }
      const deadline = this.partsOf(unitOfWork?.name)[0]?.part?.deadline ?? this.now() + GATHERING_TIME;
      this.messages.push({ ...message, part: unitOfWork && { ...unitOfWork, deadline } });
    }
    for (const message of [...this.messages]) {
      if (message === this.partsOf(message.part?.name).at(-1)) this.gather(message.part?.name as string);
    }
    return true;
  }

  take(holder: number, selects: (message: Modelled) => boolean, count: number): Modelled[] {
    const taken = this.messages
      .filter((message) => !this.isPending(message) && this.leadsUnit(message) && selects(message))
      .sort((a, b) => (this.sorted ? a.rank - b.rank : b.priority - a.priority))
      .slice(0, count);
    for (const message of taken) message.holder = holder;
    return taken;
  }

  remove(message: Modelled) {
    this.messages = this.messages.filter((other) => other !== message);
  }

  closeConsumer(holder: number) {
    for (const message of this.messages) {
      if (message.holder === holder) Object.assign(message, { holder: undefined, interrupted: true });
    }
  }

  restart() {
    this.messages = this.messages.filter(({ persistent }) => persistent);
    this.expired = this.expired.filter(({ persistent }) => persistent);
    this.completed.clear();
  }

  expire() {
    for (const message of this.messages) {
      const times = [message.expiration, message.part?.deadline];
      if (message.holder !== undefined || !times.some((time) => time !== undefined && time <= this.now())) continue;
      this.remove(message);
      this.expired.push(message);
    }
  }

  /** The size of a gathered unit is the format's business, so there is no figure for bytes while one is held. */
  stats() {
    const pending = this.messages.filter((message) => this.isPending(message)).length;
    const counts = { current: this.messages.length - pending, pending };
    if (this.messages.some(({ gathered }) => gathered)) return counts;
    return { ...counts, bytes: this.messages.reduce((sum, { id }) => sum + id.length, 0) };
  }

  private partsOf(name: string | undefined) {
    return this.messages.filter(({ part }) => part && part.name === name);
  }

  private fits(part: UnitOfWork) {
    const precedes = (a: UnitOfWork, b: UnitOfWork) => a.sequence < b.sequence && !a.last;
    const others = this.partsOf(part.name).map((other) => other.part as UnitOfWork);
    return !this.completed.has(part.name) && others.every((other) => precedes(other, part) || precedes(part, other));
  }

  private gather(name: string) {
    const parts = this.partsOf(name).sort((a, b) => Number(a.part?.sequence) - Number(b.part?.sequence));
    const last = parts.at(-1) as Modelled;
    if (!last.part?.last || last.part.sequence !== parts.length) return;
    for (const part of parts) this.remove(part);
    const persistent = parts.some((part) => part.persistent);
    this.messages.push({ ...last, persistent, part: undefined, gathered: parts.map(({ id }) => id) });
    this.completed.add(name);
  }

  private isPending({ holder, due, part }: Modelled) {
    return holder !== undefined || due > this.now() || part !== undefined;
  }

  private leadsUnit(message: Modelled) {
    return message.unit === undefined || this.messages.find(({ unit }) => unit === message.unit) === message;
  }
}

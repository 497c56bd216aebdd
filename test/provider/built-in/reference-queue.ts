export interface Modelled {
  readonly id: string;
  readonly priority: number;
  readonly type: string;
  readonly rank: number;
  readonly unit: string | undefined;
  readonly expiration: number | undefined;
  readonly persistent: boolean;
  due: number;
  attempts: number;
  interrupted: boolean;
  /** The consumer that has it. */
  holder: number | undefined;
}

/** A queue as its promises read: one list in order of arrival, searched afresh for every answer. */
export class ReferenceQueue {
  messages: Modelled[] = [];
  expired: Modelled[] = [];

  constructor(
    private readonly now: () => number,
    private readonly sorted: boolean,
  ) {}

  take(holder: number, type: string | undefined, count: number): Modelled[] {
    const taken = this.messages
      .filter((message) => !this.isPending(message) && this.leadsUnit(message))
      .filter((message) => type === undefined || message.type === type)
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
  }

  expire() {
    for (const message of this.messages) {
      if (message.holder !== undefined || message.expiration === undefined || message.expiration > this.now()) continue;
      this.remove(message);
      this.expired.push(message);
    }
  }

  stats() {
    const pending = this.messages.filter((message) => this.isPending(message)).length;
    const bytes = this.messages.reduce((sum, { id }) => sum + id.length, 0);
    return { current: this.messages.length - pending, pending, bytes };
  }

  private isPending({ holder, due }: Modelled) {
    return holder !== undefined || due > this.now();
  }

  private leadsUnit(message: Modelled) {
    return message.unit === undefined || this.messages.find(({ unit }) => unit === message.unit) === message;
  }
}

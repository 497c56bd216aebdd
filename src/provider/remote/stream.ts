import type { Timer } from '../../core/clock.js';
import { Fifo } from '../../core/fifo.js';
import type { Environment, Source } from '../provider.js';
import { Appetite } from './appetite.js';
import type { Connection, Recipient } from './connection.js';
import type { Holder, RemoteDelivery } from './delivery.js';
import { ASK } from './protocol.js';

/** A message that has waited here for this long goes back, where another consumer can take it and it can expire. */
const LONGEST_WAIT = 100;

/** One consumer's deliveries over one connection. The server sends one for each credit that it has been given. */
export class Stream implements Recipient, Holder {
  readonly number: number;
  readonly source: string;
  private readonly appetite: Appetite;
  private waiting = new Fifo<RemoteDelivery>();
  /** Handed out, and not yet settled. */
  private readonly out = new Set<RemoteDelivery>();
  private credit = 0;
  private lastTaken = 0;
  /** While the server has not confirmed one, whatever comes was sent before it, and is going back. */
  private recalls = 0;
  private isAsleep = false;
  private isAsking = false;
  private hasStopped = false;
  private staleness: Timer | undefined;

  constructor(
    readonly connection: Connection,
    source: Source,
    private readonly environment: Environment,
    private readonly wake: () => void,
  ) {
    this.number = connection.nextNumber();
    this.source = source.name;
    this.appetite = new Appetite(source, environment.clock);
    connection.recipients.set(this.number, this);
  }

  get hasWaiting(): boolean {
    return this.waiting.size > 0;
  }

  take(): RemoteDelivery | undefined {
    if (this.hasStopped || this.connection.hasEnded) return undefined;
    const delivery = this.waiting.shift();
    this.isAsleep = !delivery;
    this.askSoon();
    if (!delivery) return undefined;
    delivery.holder = this;
    this.lastTaken = delivery.number;
    this.appetite.busy++;
    this.out.add(delivery);
    return delivery;
  }

  receive(delivery: RemoteDelivery): void {
    if (this.recalls > 0) return;
    this.credit--;
    this.waiting.push(delivery);
    this.staleness ??= this.environment.clock.after(LONGEST_WAIT, () => this.review(delivery.number));
    if (!this.isAsleep) return;
    this.isAsleep = false;
    queueMicrotask(this.wake); // After the rest of the frame.
  }

  /** Gives back what has not been taken, uncharged. */
  recall(): void {
    if (this.waiting.size + this.credit === 0) return;
    this.waiting = new Fifo();
    this.credit = 0;
    this.recalls++;
    this.connection.channel.add([ASK.recall, this.number, this.lastTaken]);
    if (this.isAsleep) this.askSoon();
  }

  recalled(): void {
    this.recalls--;
  }

  settling({ envelope }: RemoteDelivery): void {
    this.appetite.noteFinished(envelope.payload.length);
  }

  reopened(): void {
    this.appetite.busy++;
  }

  /** What was fetched ahead must not overtake a message that has gone back to its place. */
  settled(delivery: RemoteDelivery, isBack: boolean): void {
    this.out.delete(delivery);
    if (isBack && this.hasWaiting) this.recall();
  }

  /** Hands out no more. Returns the deliveries that nobody has begun to settle. */
  stop(): RemoteDelivery[] {
    this.hasStopped = true;
    this.staleness?.cancel();
    this.recall();
    return [...this.out].filter(({ state }) => state === 'open');
  }

  private askSoon(): void {
    if (this.isAsking) return;
    this.isAsking = true;
    this.connection.channel.beforeFlush(this.ask);
  }

  private readonly ask = (): void => {
    this.isAsking = false;
    const more = this.appetite.size(this.isAsleep) - this.waiting.size - this.credit;
    if (more <= 0 || this.hasStopped) return;
    this.credit += more;
    this.connection.channel.add([ASK.credit, this.number, more]);
  };

  /** `newest` was here a while ago. */
  private review(newest: number): void {
    if ((this.waiting.first?.number ?? Number.POSITIVE_INFINITY) <= newest) this.recall();
    const last = this.waiting.last?.number;
    this.staleness = last ? this.environment.clock.after(LONGEST_WAIT, () => this.review(last)) : undefined;
  }
}

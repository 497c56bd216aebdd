import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import type { Clock } from '../../core/clock.js';
import { BeanpostError } from '../../core/errors.js';
import { FrameReader, LARGEST_JSON, MalformedFrame } from '../frames/frame.js';
import type { Droppable } from '../reconnector.js';
import { Channel, CLOSE_CODE } from './channel.js';
import { RemoteDelivery } from './delivery.js';
import { ASK, type Calls, errorOf, type PauseList, type Refusal, TELL, type Welcome } from './protocol.js';

/** Takes the deliveries of one consumer, or of one page. */
export interface Recipient {
  readonly source: string;
  receive(delivery: RemoteDelivery): void;
  recalled?(): void;
}

export interface ConnectionOwner {
  committed(number: number, refusal: Refusal | undefined): void;
  paused(pauses: PauseList): void;
}

interface Waiter {
  resolve(result: never): void;
  reject(error: unknown): void;
}

/** A client's end of one WebSocket: it makes calls, and passes on what the server tells. */
export class Connection implements Droppable {
  readonly channel: Channel;
  readonly ended: Promise<string>;
  /** Rejects if the connection ends first. */
  readonly welcome: Promise<Welcome>;
  /** By the number of their consumer or call. */
  readonly recipients = new Map<number, Recipient>();
  /** The welcome is awaited as the answer to call 0. */
  private readonly waiters = new Map<number, Waiter>();
  private lastNumber = 0;

  constructor(
    socket: WebSocket,
    transport: Socket,
    clock: Clock,
    private readonly owner: ConnectionOwner,
  ) {
    this.channel = new Channel(socket, transport, clock, { receive: (bytes) => this.receive(bytes) });
    this.welcome = this.answerTo(0);
    this.ended = this.channel.ended;
    void this.ended.then((reason) => {
      for (const waiter of this.waiters.values()) waiter.reject(new BeanpostError('CONNECTION_FAILED', reason));
    });
  }

  get hasEnded(): boolean {
    return this.channel.hasEnded;
  }

  nextNumber(): number {
    return ++this.lastNumber;
  }

  async call<Name extends keyof Calls>(
    name: Name,
    parameters: Parameters<Calls[Name]>,
    recipient?: Recipient,
  ): Promise<ReturnType<Calls[Name]>> {
    if (this.hasEnded) throw new BeanpostError('CONNECTION_FAILED', await this.ended);
    const text = JSON.stringify(parameters);
    if (Buffer.byteLength(text) > LARGEST_JSON)
      throw new BeanpostError(
        'INVALID_OPTION',
        `A call to the server may have 4 MiB, and "${name}" has more. Split it.`,
      );
    const number = this.nextNumber();
    if (recipient) this.recipients.set(number, recipient);
    this.channel.add([ASK.call, number, name, this.channel.frame.blob(text)]);
    return this.answerTo(number);
  }

  async close(): Promise<void> {
    this.channel.close('the client has stopped', CLOSE_CODE.normal);
    await this.channel.released;
  }

  private answerTo<T>(number: number): Promise<T> {
    return new Promise((resolve, reject) => this.waiters.set(number, { resolve, reject }));
  }

  private receive(bytes: Buffer): void {
    const frame = new FrameReader(bytes, Number.POSITIVE_INFINITY);
    for (let kind = frame.next(); kind !== undefined; kind = frame.next()) {
      if (kind === TELL.committed) this.owner.committed(frame.count(), frame.json() as Refusal | undefined);
      else if (kind === TELL.delivery) this.deliver(frame);
      else if (kind === TELL.recalled) this.recipients.get(frame.count())?.recalled?.();
      else if (kind === TELL.answer) this.answer(frame.count(), frame.json(), frame.json() as Refusal | undefined);
      else if (kind === TELL.pauses) this.owner.paused(frame.json() as PauseList);
      else if (kind === TELL.welcome) this.greet(frame.json() as Welcome);
      else throw new MalformedFrame('an item is of no known kind');
    }
  }

  /** The pauses are taken at once, since the next item may already change them. */
  private greet(welcome: Welcome): void {
    this.channel.startBeating(welcome.heartbeat);
    this.owner.paused(welcome.pauses);
    this.answer(0, welcome, undefined);
  }

  private deliver(frame: FrameReader): void {
    const recipient = this.recipients.get(frame.count());
    const delivery = new RemoteDelivery(recipient?.source ?? '', this, frame);
    recipient?.receive(delivery);
  }

  private answer(number: number, result: unknown, refusal: Refusal | undefined): void {
    const waiter = this.waiters.get(number);
    this.waiters.delete(number);
    this.recipients.delete(number);
    if (refusal) waiter?.reject(errorOf(refusal));
    else waiter?.resolve(result as never);
  }
}

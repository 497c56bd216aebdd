import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import type { Clock, Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import { inertText } from '../../core/inert-text.js';
import { type Cell, FrameWriter, MalformedFrame } from '../frames/frame.js';

const BACKED_UP = 4 * 1024 * 1024;
/** Each side sends a frame twice in a heartbeat, and gives the other up after two heartbeats with no byte. */
const SILENT_BEATS = 4;
const CLOSING_LIMIT = 1_000;
const LONGEST_REASON = 120;

export const CLOSE_CODE = { normal: 1000, goingAway: 1001, malformed: 1002 } as const;

export interface ChannelOwner {
  /** A throw ends the connection. */
  receive(frame: Buffer): void;
  /** What was backed up has been written. */
  drained?(): void;
}

/** One WebSocket, at either end. All that is added in one turn of the event loop leaves in one frame. */
export class Channel {
  /** For the blobs of the next item. */
  readonly frame: FrameWriter = new FrameWriter();
  /** Resolves to the reason. */
  readonly ended: Promise<string>;
  /** Resolves once the socket is gone, which after an orderly close is later than `ended`. */
  readonly released: Promise<void>;
  hasEnded = false;
  private announceEnd!: (reason: string) => void;
  private readonly lastWords: (() => void)[] = [];
  private scheduled: NodeJS.Immediate | undefined;
  private timer: Timer | undefined;
  private wasBackedUp = false;

  constructor(
    private readonly socket: WebSocket,
    private readonly transport: Socket,
    private readonly clock: Clock,
    private readonly owner: ChannelOwner,
  ) {
    this.ended = new Promise((resolve) => {
      this.announceEnd = resolve;
    });
    this.released = new Promise((resolve) => socket.once('close', () => resolve()));
    socket.on('message', (data, isBinary) => this.receive(data as Buffer, isBinary));
    socket.on('ping', (data) => this.isBackedUp || socket.pong(data));
    socket.on('error', (error) => this.close(describeError(error).message, CLOSE_CODE.malformed));
    socket.on('close', (_, reason) => {
      this.end(inertText(reason.toString()) || 'the connection was lost');
      this.timer?.cancel();
    });
  }

  /** The other side is not reading as fast as we write. */
  get isBackedUp(): boolean {
    return this.socket.bufferedAmount > BACKED_UP;
  }

  /** Counting beats rather than time, it is not fooled by a stall of its own event loop. */
  startBeating(heartbeat: number): void {
    let heard = -1;
    let silence = 0;
    const beat = (): void => {
      // While we choose not to read, only a side that does not read either can be called dead.
      const isExcused = this.socket.isPaused && !this.isBackedUp;
      silence = this.transport.bytesRead === heard && !isExcused ? silence + 1 : 0;
      heard = this.transport.bytesRead;
      if (silence === SILENT_BEATS) {
        this.drop('no heartbeat came');
        return;
      }
      if (!this.isBackedUp) this.write();
      this.timer = this.clock.after(heartbeat / 2, beat);
    };
    if (!this.hasEnded) this.timer = this.clock.after(heartbeat / 2, beat);
  }

  add(item: Cell[]): void {
    this.frame.add(item);
    if (this.frame.isFull) this.write();
    else this.flushSoon();
  }

  /** Calls back just before the turn's frame leaves, for what is best said once and last. */
  beforeFlush(speak: () => void): void {
    this.lastWords.push(speak);
    this.flushSoon();
  }

  setReading(isReading: boolean): void {
    if (this.hasEnded || isReading !== this.socket.isPaused) return;
    if (isReading) this.socket.resume();
    else this.socket.pause();
  }

  /** Sends what has been added, and tells the other side why it ends. */
  close(reason: string, code: number): void {
    if (this.hasEnded) return;
    if (!this.frame.isEmpty) this.write();
    this.setReading(true);
    this.end(reason);
    this.socket.close(code, reason.replace(/[^ -~]/g, '?').slice(0, LONGEST_REASON));
    this.timer = this.clock.after(CLOSING_LIMIT, () => this.socket.terminate());
  }

  drop(reason: string): void {
    this.end(reason);
    this.socket.terminate();
  }

  private end(reason: string): void {
    this.hasEnded = true;
    this.timer?.cancel();
    this.announceEnd(reason);
  }

  private receive(data: Buffer, isBinary: boolean): void {
    if (this.hasEnded) return;
    try {
      if (!isBinary) throw new MalformedFrame('it is text');
      this.owner.receive(data);
    } catch (error) {
      this.close(`a frame was refused: ${describeError(error).message}`, CLOSE_CODE.malformed);
    }
  }

  private flushSoon(): void {
    this.scheduled ??= setImmediate(this.flush);
  }

  private readonly flush = (): void => {
    for (const speak of this.lastWords.splice(0)) speak();
    this.scheduled = undefined;
    if (!this.frame.isEmpty) this.write();
  };

  private write(): void {
    const frame = this.frame.finish();
    if (this.hasEnded) return;
    this.socket.send(frame, this.written);
    this.wasBackedUp ||= this.isBackedUp;
  }

  private readonly written = (): void => {
    if (!this.wasBackedUp || this.isBackedUp) return;
    this.wasBackedUp = false;
    this.owner.drained?.();
  };
}

import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import type { Consumer, Delivery, Environment, Source } from '../provider.js';
import type { Connection } from './connection.js';
import { Stream } from './stream.js';

export interface ConsumerParts {
  readonly environment: Environment;
  /** Puts the consumer's queue or subscription back in place. */
  redeclare(connection: Connection): Promise<void>;
  onClosed(): void;
}

/** A consumer that outlives its connections, with a `Stream` on each. */
export class RemoteConsumer implements Consumer {
  /** Why the server refuses it, if it does. */
  fault: string | undefined;
  private stream: Stream | undefined;
  private retry: Timer | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly source: Source,
    private readonly wake: () => void,
    private readonly parts: ConsumerParts,
  ) {}

  next(): Delivery | undefined {
    const delivery = this.stream?.take();
    if (delivery) this.parts.environment.observer?.delivered(delivery);
    return delivery;
  }

  async isExpecting(): Promise<boolean> {
    const { stream } = this;
    if (!stream || this.closing) return false;
    const isOnServer = await stream.connection.call('isExpecting', [stream.number]).catch(() => false);
    return isOnServer || stream.hasWaiting;
  }

  close(): Promise<void> {
    this.retry?.cancel();
    this.closing ??= this.finish(this.stream).then(this.parts.onClosed);
    return this.closing;
  }

  async attach(connection: Connection): Promise<void> {
    const { name, selector, exclusive = false, parksIn } = this.source;
    const stream = new Stream(connection, this.source, this.parts.environment, () => this.closing ?? this.wake());
    try {
      await connection.call('consume', [stream.number, { name, selector: selector?.text, exclusive, parksIn }]);
    } catch (error) {
      connection.recipients.delete(stream.number);
      throw error;
    }
    if (this.closing) await this.finish(stream);
    else this.stream = stream;
  }

  /** On a new connection. It goes on trying, since what stands in its way, such as an exclusive consumer, may pass. */
  async resume(connection: Connection, failures: number = 0): Promise<void> {
    const { clock, notify } = this.parts.environment;
    const subject = this.source.name;
    try {
      if (failures > 0) await this.parts.redeclare(connection);
      await this.attach(connection);
    } catch (error) {
      if (connection.hasEnded || this.closing) return;
      const reason = describeError(error).message;
      if (this.fault === undefined) notify?.({ type: 'consumer-lost', subject, reason });
      this.fault = reason;
      const again = (): void => void this.resume(connection, failures + 1);
      this.retry = clock.after(backoffDelay(RECOVERY_BACKOFF, failures + 1), again);
      return;
    }
    if (this.fault !== undefined) notify?.({ type: 'consumer-restored', subject });
    this.fault = undefined;
    if (!this.closing) this.wake();
  }

  /** The server is giving its messages to others. */
  cutOff(): void {
    const lost = this.stream?.stop() ?? [];
    this.stream = undefined;
    this.retry?.cancel();
    for (const delivery of lost) this.source.onLost?.(delivery);
  }

  /** What was fetched before a pause must not be handed out during it. */
  recall(): void {
    this.stream?.recall();
  }

  private async finish(stream: Stream | undefined): Promise<void> {
    if (!stream) return;
    stream.stop();
    // If the connection ends, that closes it too.
    await stream.connection.call('close', [stream.number]).catch(() => {});
    stream.connection.recipients.delete(stream.number);
  }
}

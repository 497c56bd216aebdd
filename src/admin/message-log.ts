import type { z } from 'zod';
import { describeError } from '../core/failure.js';
import { invalidOption, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import type { Delivery, Environment, Observer, Outgoing, Settlement } from '../provider/provider.js';
import { RollingFile } from './rolling-file.js';

export interface MessageLogOptions {
  /** The files are numbered: `logs/messages.log` gives `logs/messages.1.log`, and so on. */
  readonly file: string;
  /** The most bytes in a file. Default: 16 MiB. */
  readonly maxSize?: number | undefined;
  /** How many earlier files are kept. Default: 10. */
  readonly keep?: number | undefined;
}

export const messageLogOptions = optionsOf({
  file: valueThat<string>((value) => typeof value === 'string' && value !== '', 'a path'),
  maxSize: wholeNumber(1024).default(16 * 1024 * 1024),
  keep: wholeNumber(1).default(10),
});

/** Lost lines are reported at most this often. */
const QUIET_TIME = 30 * 60 * 1000;
const SENDS = { send: 'sent', forward: 'forwarded', reply: 'replied' };
const SETTLEMENTS = { acknowledge: 'removed', release: 'released', retry: 'retrying' };

/** Writes a line of JSON for each step of each message. Bodies are never written. */
export class MessageLog implements Observer {
  private file: RollingFile | undefined;
  private quietUntil = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly options: z.output<typeof messageLogOptions>,
    private readonly environment: Pick<Environment, 'clock' | 'log'>,
  ) {}

  async open(): Promise<void> {
    const file = new RollingFile(this.options, (cause) => this.reportLoss(cause));
    try {
      await file.open();
      this.file = file;
    } catch (error) {
      throw invalidOption('createApp()', `"messageLog.file" cannot be written: ${describeError(error).message}`);
    }
  }

  delivered({ source, envelope, deliveryCount }: Delivery): void {
    this.write([{ event: 'delivered', destination: source, messageId: envelope.id, deliveryCount }]);
  }

  committing(sends: readonly Outgoing[], settlements: readonly Settlement[], outcome: Promise<void>): void {
    outcome.then(
      () => this.write([...sends.map(aboutSend), ...settlements.map(aboutSettlement)]),
      () => {},
    );
  }

  async close(): Promise<void> {
    const { file } = this;
    this.file = undefined;
    await file?.flushed();
  }

  private reportLoss(cause: unknown): void {
    const { clock, log } = this.environment;
    if (clock.elapsed() < this.quietUntil) return;
    this.quietUntil = clock.elapsed() + QUIET_TIME;
    log.error({ error: describeError(cause) }, 'the message log is losing lines');
  }

  private write(steps: readonly object[]): void {
    const time = new Date(this.environment.clock.now()).toISOString();
    for (const step of steps) this.file?.write(`${JSON.stringify({ time, ...step })}\n`);
  }
}

function aboutSend({ role, to, envelope: { id, correlationId, unitOfOrder, failure, replayCount } }: Outgoing): object {
  const move = failure ? (failure.reason === 'expired' ? 'expired' : 'parked') : replayCount > 0 ? 'replayed' : 'moved';
  const event = role === 'move' ? move : SENDS[role];
  return { event, destination: to.name, messageId: id, correlationId, unitOfOrder, error: failure?.error.message };
}

function aboutSettlement(settlement: Settlement): object {
  const { source, envelope } = settlement.delivery;
  const retry = settlement.kind === 'retry' && { attempts: settlement.attempts, retryIn: settlement.delay };
  return { event: SETTLEMENTS[settlement.kind], destination: source, messageId: envelope.id, ...retry };
}

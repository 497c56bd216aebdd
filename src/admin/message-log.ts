import { type EventEmitter, once } from 'node:events';
import { createRequire } from 'node:module';
import type { z } from 'zod';
import { describeError } from '../core/failure.js';
import { invalidOption, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import type { Delivery, Environment, Observer, Outgoing, Settlement } from '../provider/provider.js';

export interface MessageLogOptions {
  /** The files are numbered: `logs/messages.log` gives `logs/messages.1.log`, and so on. */
  readonly file: string;
  /** The bytes after which the next file is begun. Default: 16 MiB. */
  readonly maxSize?: number | undefined;
  /** How many earlier files are kept. Default: 10. */
  readonly keep?: number | undefined;
}

export const messageLogOptions = optionsOf({
  file: valueThat<string>((value) => typeof value === 'string' && value !== '', 'a path'),
  maxSize: wholeNumber(1024).default(16 * 1024 * 1024),
  keep: wholeNumber(1).default(10),
});

interface RollingFile extends EventEmitter {
  write(text: string): boolean;
  end(): void;
}

/** Past this much that the disk has not taken yet, lines are dropped. */
const BACKLOG = 64 * 1024 * 1024;
const SENDS = { send: 'sent', forward: 'forwarded', reply: 'replied' };
const SETTLEMENTS = { acknowledge: 'removed', release: 'released', retry: 'retrying' };

/** Writes a line of JSON for each step of each message. Bodies are never written. */
export class MessageLog implements Observer {
  private file: RollingFile | undefined;

  constructor(
    private readonly options: z.output<typeof messageLogOptions>,
    private readonly environment: Pick<Environment, 'clock' | 'log'>,
  ) {}

  async open(): Promise<void> {
    const { file: path, maxSize, keep } = this.options;
    const roll: (options: object) => Promise<RollingFile> = createRequire(import.meta.url)('pino-roll');
    const limit = { count: keep, removeOtherLogFiles: true };
    try {
      const file = await roll({ file: path, size: `${maxSize}b`, limit, mkdir: true, mode: 0o600, maxLength: BACKLOG });
      await once(file, 'ready');
      this.file = file;
    } catch (error) {
      throw invalidOption('createApp()', `"messageLog.file" cannot be written: ${describeError(error).message}`);
    }
    const { log } = this.environment;
    this.file.once('drop', () => log.warn('the message log cannot keep up, and is dropping lines'));
    this.file.on('error', () => {});
    this.file.once('error', (error) => log.error({ error: describeError(error) }, 'could not write the message log'));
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
    file?.end();
    if (file) await once(file, 'close');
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

import type { Client } from 'pg';
import { backoffDelay, RECOVERY_BACKOFF } from '../../core/backoff.js';
import type { Timer } from '../../core/clock.js';
import { describeError } from '../../core/failure.js';
import type { Environment } from '../../provider/provider.js';

export const CHANNEL = 'beanpost_outbox';

/** Listens for the commits of transactions that others have opened. While it cannot, the relay's poll finds them. */
export class CommitWatch {
  private client: Client | undefined;
  private connecting: Promise<void>;
  private timer: Timer | undefined;
  private failures = 0;
  private closed = false;

  constructor(
    private readonly createClient: () => Client,
    private readonly wake: () => void,
    private readonly environment: Environment,
  ) {
    this.connecting = this.listen();
  }

  async close(): Promise<void> {
    this.closed = true;
    this.timer?.cancel();
    await this.connecting;
    await this.client?.end();
  }

  private async listen(): Promise<void> {
    const client = this.createClient();
    this.client = client;
    try {
      await client.connect();
      await client.query(`LISTEN ${CHANNEL}`);
    } catch (error) {
      this.environment.log.debug({ error: describeError(error) }, 'outbox: could not listen for commits');
      await client.end();
      this.listenLater();
      return;
    }
    this.failures = 0;
    client.on('notification', this.wake).once('end', () => this.listenLater());
    this.wake(); // For what has committed in the meantime.
  }

  private listenLater(): void {
    if (this.closed) return;
    this.timer = this.environment.clock.after(backoffDelay(RECOVERY_BACKOFF, ++this.failures), () => {
      this.connecting = this.listen();
    });
  }
}

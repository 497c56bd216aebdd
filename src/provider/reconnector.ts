import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import { endsBy, type Timer } from '../core/clock.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { Environment } from './provider.js';

export interface Endpoint<Connection> {
  /** For logs and errors, so it holds no secret. */
  readonly name: string;
  /** Resolves once the connection is ready for use. Aborting `signal` drops it, at that time or later. */
  connect(signal: AbortSignal): Promise<Connection>;
}

export interface Droppable {
  /** Resolves to the reason, once the connection has ended. */
  readonly ended: Promise<string>;
  close(): Promise<void>;
}

/** A connection that ends sooner than this counts as a failed attempt, so that one which keeps dropping backs off. */
const STABLE_AFTER = 5_000;

/** Keeps one connection to any of a list of servers. */
export class Reconnector<Connection extends Droppable> {
  current: Connection | undefined;
  /** Why there is no connection. */
  fault = 'not connected';
  private turn = 0;
  private failures = 0;
  private closed = false;
  private attempt: AbortController | undefined;
  private pause: Timer | undefined;
  private readonly waiters = new Set<() => void>();
  private refusal: unknown;

  constructor(
    private readonly endpoints: readonly Endpoint<Connection>[],
    private readonly environment: Environment,
    private readonly onConnected: (connection: Connection) => void,
  ) {}

  /** Tries each server once. After a first success it never gives up. */
  async start(): Promise<void> {
    if (await this.tryEach()) return;
    if (hasCode(this.refusal, 'ACCESS_REFUSED'))
      throw new BeanpostError('ACCESS_REFUSED', `Could not connect to ${this.fault}.`);
    throw new BeanpostError(
      'CONNECTION_FAILED',
      `Could not connect to ${this.fault}. Check that the broker is running, and the address and credentials.`,
    );
  }

  /** The next connection that is made, unless `deadline` on the elapsed clock or the closing comes first. */
  async next(deadline: number): Promise<Connection | undefined> {
    if (this.closed) return undefined;
    let stopWaiting!: () => void;
    const connected = new Promise<void>((resolve) => {
      stopWaiting = resolve;
    });
    this.waiters.add(stopWaiting);
    const isInTime = await endsBy(this.environment.clock, deadline, connected);
    this.waiters.delete(stopWaiting);
    return isInTime && !this.closed ? this.current : undefined;
  }

  async close(): Promise<void> {
    this.closed = true;
    this.pause?.cancel();
    await this.current?.close();
    this.attempt?.abort();
    for (const stopWaiting of this.waiters) stopWaiting();
  }

  private async tryEach(): Promise<boolean> {
    const faults: string[] = [];
    while (faults.length < this.endpoints.length && !this.closed) {
      const endpoint = this.endpoints[this.turn++ % this.endpoints.length] as Endpoint<Connection>;
      const attempt = new AbortController();
      this.attempt = attempt;
      try {
        if (this.failures > 0) await this.environment.beforeReconnect?.();
        attempt.signal.throwIfAborted();
        const connection = await endpoint.connect(attempt.signal);
        attempt.signal.throwIfAborted();
        this.adopt(connection, endpoint.name);
        return true;
      } catch (error) {
        attempt.abort();
        this.refusal = error;
        const { message, code } = describeError(error);
        faults.push(`${endpoint.name} (${message.replace(/\.$/, '') || code})`);
      }
    }
    this.fault = faults.join(' or ');
    return false;
  }

  private adopt(connection: Connection, name: string): void {
    const { clock, notify } = this.environment;
    const since = clock.elapsed();
    this.current = connection;
    void connection.ended.then((reason) => {
      this.current = undefined;
      this.fault = `${name} (${reason})`;
      if (this.closed) return;
      notify?.({ type: 'disconnected', subject: name, reason });
      if (clock.elapsed() - since > STABLE_AFTER) this.failures = 0;
      this.reconnect();
    });
    notify?.({ type: 'connected', subject: name });
    this.onConnected(connection);
    for (const stopWaiting of this.waiters) stopWaiting();
  }

  private reconnect(): void {
    if (this.closed) return;
    this.pause = this.environment.clock.after(backoffDelay(RECOVERY_BACKOFF, ++this.failures), async () => {
      if (!(await this.tryEach())) this.reconnect();
    });
  }
}

import type { Timer } from '../../../core/clock.js';
import { BeanpostError } from '../../../core/errors.js';
import { Reconnector } from '../../reconnector.js';
import type { StoreHost } from '../store.js';
import type { StoreAddress } from './address.js';
import { Connection, LEASE } from './connection.js';
import { LOCK_POLL, pause, takeLock, tryLock } from './lock.js';
import { readState, type StoreState } from './tables.js';

const HEARTBEAT = LEASE / 5;
/** Short of the time that a stopping app gives its providers. */
const SILENCE_WHILE_STOPPING = 4_000;

/**
 * Keeps one session that holds the store's advisory lock. All reads and writes go through that session, so a process that
 * has lost the lock can make none. Each new owner raises the store's epoch, which tells a former one not to resume.
 */
export class Ownership {
  /** As found when the current session began. */
  found: StoreState = { id: '', epoch: '', writes: 0 };
  /** How many writes are known to be stored. */
  writes = 0;
  private readonly sessions: Reconnector<Connection>;
  private readonly acquiring = new AbortController();
  private latest: Connection | undefined;
  /** Why it is not the owner, before it becomes that and once it never will be again. */
  private notOwner: string | undefined = 'the store is being opened';
  /** Thrown instead of waiting for a session. */
  private refusal: BeanpostError | undefined;
  private readonly waiters: (() => void)[] = [];
  private heartbeat: Timer | undefined;

  constructor(
    private readonly address: StoreAddress,
    private readonly host: StoreHost,
  ) {
    // The first session is the one that `acquire` has made.
    const connect = async (signal: AbortSignal): Promise<Connection> =>
      this.notOwner ? (this.latest as Connection) : this.resume(signal);
    this.sessions = new Reconnector([{ name: address.name, connect }], host, (connection) => this.adopt(connection));
  }

  get problem(): string | undefined {
    if (this.notOwner) return this.notOwner;
    const { current, fault } = this.sessions;
    if (!current) return `no connection to ${fault}`;
    return current.isOverdue ? `no answer from ${this.address.name}` : undefined;
  }

  async acquire(): Promise<void> {
    const { address, host } = this;
    const { signal } = this.acquiring;
    try {
      [this.latest, this.found] = await takeLock(address, host.clock, signal, () => {
        this.notOwner = `it is standing by for the store at ${address.name}`;
        host.log.info({ store: address.name }, 'the store has another owner; standing by');
      });
      this.writes = this.found.writes;
      await this.sessions.start();
    } catch (error) {
      throw signal.aborted ? new BeanpostError('STOPPED', 'The app was stopped while it waited for its store.') : error;
    }
  }

  /** The session that holds the lock. It waits through an outage. */
  async session(): Promise<Connection> {
    for (;;) {
      const { current } = this.sessions;
      if (current && !current.hasEnded) return current;
      if (this.refusal) {
        void this.sessions.close(); // A write may be left in doubt, so no other may follow it.
        throw this.refusal;
      }
      await new Promise<void>((resolve) => this.waiters.push(resolve));
    }
  }

  dropConnection(): void {
    this.sessions.current?.drop('the connection was dropped');
  }

  stopWaiting(): void {
    const message = `The store at ${this.address.name} could not be reached before the app stopped.`;
    this.refusal ??= new BeanpostError('STORE_FAILED', message);
    if (this.notOwner) this.acquiring.abort();
    this.sessions.current?.limitSilence(SILENCE_WHILE_STOPPING);
    this.wakeWaiters();
  }

  async close(): Promise<void> {
    this.stopWaiting();
    await this.sessions.close();
    this.heartbeat?.cancel();
  }

  private adopt(connection: Connection): void {
    this.latest = connection;
    this.notOwner = undefined;
    this.heartbeat?.cancel();
    this.beatLater(connection);
    connection.onBack = () => this.host.onBack();
    this.wakeWaiters();
    this.host.onBack();
  }

  private beatLater(connection: Connection): void {
    if (connection.hasEnded) return;
    const again = (): void => this.beatLater(connection);
    this.heartbeat = this.host.clock.after(HEARTBEAT, () => void connection.run().then(again, again));
  }

  private async resume(signal: AbortSignal): Promise<Connection> {
    const { address, host } = this;
    const connection = await Connection.open(address, host.clock, signal);
    await connection.terminate(this.latest as Connection);
    for (;;) {
      const isLocked = await tryLock(connection, address);
      if (isLocked) this.latest = connection; // Now the one to end, if this attempt fails.
      // Only with the lock is it certain that the last session's write has ended, one way or the other.
      const state = await readState(connection, address);
      if (state?.id !== this.found.id) throw this.lose('its tables have been deleted or replaced');
      if (state.epoch !== this.found.epoch) throw this.lose('another process has taken it over');
      if (state.writes < this.writes) throw this.lose('it has lost writes, as after a restore or a failover');
      if (isLocked) {
        this.found = state;
        return connection;
      }
      await pause(host.clock, LOCK_POLL, signal);
    }
  }

  private lose(reason: string): BeanpostError {
    const { name } = this.address;
    const fact = `store at ${name} is no longer this app's, since ${reason}`;
    this.notOwner = `the ${fact}`;
    this.refusal = new BeanpostError('STORE_LOCKED', `The ${fact}. Restart the app.`);
    void this.sessions.close();
    this.host.log.error({ store: name, reason }, 'the store is lost; restart the app');
    this.host.notify?.({ type: 'disconnected', subject: name, reason });
    this.host.onLost();
    this.wakeWaiters();
    return this.refusal;
  }

  private wakeWaiters(): void {
    for (const wake of this.waiters.splice(0)) wake();
  }
}

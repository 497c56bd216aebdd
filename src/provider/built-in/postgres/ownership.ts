import { backoffDelay, RECOVERY_BACKOFF } from '../../../core/backoff.js';
import type { Timer } from '../../../core/clock.js';
import { BeanpostError } from '../../../core/errors.js';
import { describeError } from '../../../core/failure.js';
import { isRefusal, lockKey } from '../../../core/sql.js';
import type { StoreHost } from '../store.js';
import type { StoreAddress } from './address.js';
import { Connection, LEASE } from './connection.js';
import { prepareTables } from './tables.js';

const HEARTBEAT = LEASE / 5;
/** Long enough for a process that is being replaced to finish exiting. */
const LOCK_WAIT = 1_000;
/** After an outage of the server, a standby leaves the owner this long to come back first. */
const OWNERS_HEAD_START = 2 * RECOVERY_BACKOFF.maxDelay;
const LOCK_NOT_AVAILABLE = '55P03';

/**
 * Keeps one session that holds the store's advisory lock. All reads and writes go through that session, so a process that
 * has lost the lock can make none. Each new owner raises the store's epoch, which tells a former one not to resume.
 */
export class Ownership {
  id = '';
  /** The store's count of writes, as found when the current session began. */
  writesFound = 0;
  problem: string | undefined = 'the store is being opened';
  private connection: Connection | undefined;
  private attempt: Connection | undefined;
  private regaining: Promise<void> | undefined;
  private epoch = '';
  private lost: BeanpostError | undefined;
  private isWaiting = true;
  private heartbeat: Timer | undefined;
  private endPause: (() => void) | undefined;

  constructor(
    private readonly address: StoreAddress,
    private readonly host: StoreHost,
    /** How many writes are known to be stored. */
    private readonly writes: () => number,
  ) {}

  async acquire(): Promise<void> {
    const { address } = this;
    const connection = await this.awaitLock();
    await prepareTables(connection, address);
    const [[[id, epoch, writes] = []] = []] = await connection.query(
      `UPDATE "${address.schema}".store SET epoch = epoch + 1 RETURNING id, epoch, writes`,
    );
    this.id = id as string;
    this.epoch = epoch as string;
    this.adopt(connection, Number(writes));
  }

  /** The session that holds the lock. It waits through an outage. */
  async session(): Promise<Connection> {
    while (!this.connection || this.connection.hasEnded) {
      if (this.lost) throw this.lost;
      if (!this.isWaiting)
        throw new BeanpostError(
          'STORE_FAILED',
          `The store at ${this.address.name} could not be reached before the app stopped.`,
        );
      await (this.regaining ?? this.connection?.ended);
    }
    return this.connection;
  }

  stopWaiting(): void {
    this.isWaiting = false;
    this.endPause?.();
    this.attempt?.drop('the app is stopping');
  }

  async close(): Promise<void> {
    this.stopWaiting();
    this.heartbeat?.cancel();
    await this.connection?.close();
  }

  private async awaitLock(): Promise<Connection> {
    const { name, standby } = this.address;
    let connection = await this.connect();
    if (await this.tryLock(connection, LOCK_WAIT)) return connection;
    if (!standby) {
      throw new BeanpostError(
        'STORE_LOCKED',
        `The store at ${name} is in use by another app. Stop that one, give this one its own "schema" in the URL, or add "standby=true" to wait for its turn.`,
      );
    }
    this.problem = `it is standing by for the store at ${name}`;
    this.host.log.info({ store: name }, 'the store has another owner; standing by');
    for (let failures = 0; this.isWaiting; ) {
      try {
        if (connection.hasEnded) {
          await this.pause(backoffDelay(RECOVERY_BACKOFF, ++failures));
          connection = await this.connect();
          await this.pause(OWNERS_HEAD_START);
        }
        if (await this.tryLock(connection, LEASE)) return connection;
      } catch {
        connection.drop('it failed');
      }
    }
    throw new BeanpostError('STOPPED', 'The app was stopped while it stood by.');
  }

  private async connect(): Promise<Connection> {
    const connection = await Connection.create(this.address);
    this.attempt = connection;
    try {
      if (!this.isWaiting) throw new Error('the app is stopping');
      await Promise.race([connection.open(), connection.ended.then((reason) => Promise.reject(new Error(reason)))]);
      return connection;
    } catch (error) {
      connection.drop('it could not be opened');
      const { message, code } = describeError(error);
      throw new BeanpostError(
        'CONNECTION_FAILED',
        `Could not connect to ${this.address.name} (${message || code}). Check that PostgreSQL 14 or later is running, and the address and credentials.`,
      );
    }
  }

  private async tryLock(connection: Connection, wait: number): Promise<boolean> {
    try {
      const key = lockKey(`store ${this.address.schema}`);
      await connection.query(`SET LOCAL lock_timeout = ${wait}; SELECT pg_advisory_lock(${key})`, wait + LEASE);
      return true;
    } catch (error) {
      if (isRefusal(error) && error.code === LOCK_NOT_AVAILABLE) return false;
      throw error;
    }
  }

  private adopt(connection: Connection, writes: number): void {
    const { host, address } = this;
    this.connection = connection;
    this.attempt = undefined;
    this.writesFound = writes;
    this.problem = undefined;
    this.beatLater(connection);
    host.notify?.({ type: 'connected', subject: address.name });
    void connection.ended.then((reason) => {
      this.heartbeat?.cancel();
      this.problem = `no connection to ${address.name} (${reason})`;
      if (!this.isWaiting) return;
      host.notify?.({ type: 'disconnected', subject: address.name, reason });
      this.regaining = this.regain().finally(() => {
        this.regaining = undefined;
      });
    });
  }

  private beatLater(connection: Connection): void {
    if (connection.hasEnded || !this.isWaiting) return;
    const again = (): void => this.beatLater(connection);
    this.heartbeat = this.host.clock.after(
      HEARTBEAT,
      () => void connection.query('SELECT', LEASE / 2).then(again, again),
    );
  }

  private async regain(): Promise<void> {
    for (let failures = 1; this.isWaiting && !this.lost; failures++) {
      try {
        await this.resume(await this.connect());
        return;
      } catch {
        this.attempt?.drop('it failed');
        await this.pause(backoffDelay(RECOVERY_BACKOFF, failures));
      }
    }
  }

  /** Our own last session may hold the lock until the server notices that it is dead. */
  private async resume(connection: Connection): Promise<void> {
    for (;;) {
      const isLocked = await this.tryLock(connection, LOCK_WAIT);
      const [[[id, epoch, writes] = []] = []] = await connection.query(
        `SELECT id, epoch, writes FROM "${this.address.schema}".store`,
      );
      if (id !== this.id || epoch !== this.epoch) return this.lose(connection, 'another process has taken it over');
      if (Number(writes) < this.writes())
        return this.lose(connection, 'it has lost writes, as after a restore or a failover');
      if (!isLocked) continue;
      this.adopt(connection, Number(writes));
      return this.host.onBack();
    }
  }

  private lose(connection: Connection, reason: string): void {
    const { name } = this.address;
    connection.drop(reason);
    this.problem = `the store at ${name} is no longer this app's, since ${reason}`;
    this.lost = new BeanpostError(
      'STORE_LOCKED',
      `The store at ${name} is no longer this app's, since ${reason}. Restart the app.`,
    );
    this.host.notify?.({ type: 'disconnected', subject: name, reason });
    this.host.onLost();
  }

  private pause(delay: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = this.host.clock.after(this.isWaiting ? delay : 0, resolve);
      this.endPause = () => {
        timer.cancel();
        resolve();
      };
    });
  }
}

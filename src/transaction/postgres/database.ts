import pg, { type Client, type Pool, type QueryResult } from 'pg';
import { endsBy, systemClock } from '../../core/clock.js';
import { detached } from '../../core/detached.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { isRefusal } from '../../core/sql.js';
import { Lease, STATEMENT_LIMIT } from './lease.js';
import type { Settings } from './options.js';
import { prepareTables } from './tables.js';

const CONNECT_LIMIT = 10_000;
const LONGEST_SETTING = 2 ** 31 - 1;
const LIMITS = ['statement_timeout', 'idle_in_transaction_session_timeout'];

/** The user's pool, and what both kinds of resource do with it. */
export class Database {
  /** The limits that the user has not set, and that each transaction therefore sets to its own timeout. */
  private unsetLimits: readonly string[] = [];
  readonly #pool: Pool;

  constructor(
    pool: Pool,
    readonly settings: Settings,
  ) {
    this.#pool = pool;
    // Without a listener, an idle connection that the server closes would end the process. The pool replaces it.
    if (!pool.listeners('error').includes(ignore)) pool.on('error', ignore);
  }

  get poolSize(): number {
    return this.#pool.options.max;
  }

  /** Resolves to the id of its tables. */
  async open(check?: (client: Client) => Promise<void>): Promise<string> {
    try {
      return await this.apart(async (client) => {
        await check?.(client);
        const { rows } = await client.query(`SELECT name FROM pg_settings WHERE name = ANY ($1) AND setting = '0'`, [
          LIMITS,
        ]);
        this.unsetLimits = rows.map(({ name }) => name);
        return prepareTables(client, this.settings);
      });
    } catch (cause) {
      if (cause instanceof BeanpostError) throw cause;
      const { message, code } = describeError(cause);
      const wayOut =
        isRefusal(cause) && code === '42501'
          ? 'Grant the permission, or create the tables with the SQL of postgresTables()'
          : "Check that it is running, and the pool's address and credentials";
      throw new BeanpostError('RESOURCE_FAILED', `PostgreSQL could not be prepared (${message || code}). ${wayOut}.`, {
        cause,
      });
    }
  }

  /** A connection outlives its first user, so it is made outside the caller's async context. */
  private async lease(): Promise<Lease> {
    return new Lease(await detached(() => this.#pool.connect()));
  }

  /** Begins a transaction, and runs `first` in the same round trip. Resolves to its lease, and the last result. */
  async begin(timeout: number, first: string = ''): Promise<[Lease, QueryResult]> {
    try {
      const lease = await this.lease();
      return [lease, await lease.run(this.beginning(timeout) + first)];
    } catch (cause) {
      const { message, code } = describeError(cause);
      throw new BeanpostError(
        'RESOURCE_FAILED',
        `PostgreSQL could not begin a transaction (${message || code}). Nothing was done, so it is safe to try again.`,
        { cause },
      );
    }
  }

  /** The limits make the server end a transaction whose process has hung or gone, and so free its locks. */
  private beginning(timeout: number): string {
    const { isolation } = this.settings;
    const limit = Math.min(Math.ceil(timeout) + 1_000, LONGEST_SETTING);
    return [
      `BEGIN${isolation ? ` ISOLATION LEVEL ${isolation}` : ''}`,
      ...this.unsetLimits.map((name) => `SET LOCAL ${name} = ${limit}`),
    ].join(';');
  }

  /** For work that no transaction's timeout covers. A pool has no deadline unless the user has set one. */
  async leaseInTime(): Promise<Lease> {
    const leasing = this.lease();
    if (await endsBy(systemClock, systemClock.elapsed() + STATEMENT_LIMIT, leasing)) return leasing;
    leasing.then((late) => late.release(false), ignore);
    throw new BeanpostError(
      'RESOURCE_FAILED',
      'The pool gave no connection in a minute. Check that PostgreSQL answers, or raise the pool\'s "max".',
    );
  }

  async query(text: string): Promise<QueryResult> {
    const lease = await this.leaseInTime();
    return lease.finish(text);
  }

  /** On a connection of its own, for work that must not wait for the pool: all of that may be waiting for this work. */
  async apart<T>(work: (client: Client) => Promise<T>): Promise<T> {
    const client = this.createClient();
    try {
      await client.connect();
      return await work(client);
    } finally {
      await client.end();
    }
  }

  createClient(): Client {
    const { options } = this.#pool;
    const limits = {
      connectionTimeoutMillis: options.connectionTimeoutMillis || CONNECT_LIMIT,
      query_timeout: STATEMENT_LIMIT,
    };
    return new pg.Client({ ...options, password: options.password, ...limits }).on('error', ignore);
  }
}

function ignore(): void {}

import type { Client, QueryArrayResult } from 'pg';
import { BeanpostError } from '../../../core/errors.js';
import { isRefusal } from '../../../core/sql.js';
import type { StoreAddress } from './address.js';

/** Each statement's rows, as text, whatever type parsers the application has set. */
export type Answers = (string | null)[][][];

/** The server ends a session that is silent for this long, which frees the store for a standby. */
export const LEASE = 15_000;
const CONNECT_LIMIT = 10_000;
const STATEMENT_LIMIT = 120_000;
const AS_TEXT = { getTypeParser: () => (text: string) => text };

/** One session with the server, whose statements run one after another. */
export class Connection {
  /** Resolves to the reason. */
  readonly ended: Promise<string>;
  hasEnded = false;
  private end!: (reason: string) => void;
  private last: Promise<unknown> = Promise.resolve();

  private constructor(private readonly client: Client) {
    this.ended = new Promise((resolve) => {
      this.end = resolve;
    });
    client.on('error', (error) => this.drop(error.message));
    client.on('end', () => this.drop('the connection was closed'));
  }

  static async create({ connectionString }: StoreAddress): Promise<Connection> {
    const { default: pg } = await import('pg').catch((cause: unknown) => {
      throw new BeanpostError('UNSUPPORTED', 'A postgres:// store needs the package "pg". Run: npm install pg', {
        cause,
      });
    });
    const settings = { connectionTimeoutMillis: CONNECT_LIMIT, keepAlive: true, fallback_application_name: 'beanpost' };
    return new Connection(new pg.Client({ connectionString, ...settings }));
  }

  /** The server's and the role's own settings must not weaken a commit, or cut a write short. */
  async open(): Promise<void> {
    await this.client.connect();
    await this.query(`
      SET standard_conforming_strings = on; SET statement_timeout = 0; SET lock_timeout = 0;
      SET default_transaction_isolation = 'read committed'; SET jit = off;
      SET idle_session_timeout = ${LEASE}; SET idle_in_transaction_session_timeout = ${LEASE}; SET tcp_user_timeout = ${LEASE};
      SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`);
  }

  /** Several statements are one transaction. Any failure but a refusal ends the connection. */
  query(text: string, limit: number = STATEMENT_LIMIT): Promise<Answers> {
    const config = { text, rowMode: 'array', types: AS_TEXT, query_timeout: limit } as const;
    const answering = this.last.then(async () => {
      try {
        const results: QueryArrayResult | QueryArrayResult[] = await this.client.query(config);
        return [results].flat().map((result) => result.rows);
      } catch (error) {
        if (!isRefusal(error)) this.drop((error as Error).message);
        throw error;
      }
    });
    this.last = answering.catch(() => {});
    return answering;
  }

  /** Resolves once the server has let go of the session's lock, or has had time to. */
  async close(): Promise<void> {
    if (!this.hasEnded) await this.query('SELECT pg_advisory_unlock_all()', 1_000).catch(() => {});
    this.drop('it was closed');
  }

  drop(reason: string): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.end(reason);
    this.client.end().catch(() => {});
    this.client.connection.stream.destroy();
  }
}

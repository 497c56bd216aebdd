import type { Socket } from 'node:net';
import type { Client } from 'pg';
import type { Clock } from '../../../core/clock.js';
import { formatDuration } from '../../../core/duration.js';
import { BeanpostError } from '../../../core/errors.js';
import { describeError } from '../../../core/failure.js';
import type { StoreAddress } from './address.js';
import { type Answer, Pipeline, type Prepared, type Statement } from './pipeline.js';

/** The server ends a session that is silent for this long, which frees the store for a standby. */
export const LEASE = 15_000;
/** Well short of the lease, so that an owner stops handing messages out before another can start. */
const TRUSTED_FOR = (LEASE * 2) / 3;
const CONNECT_LIMIT = 10_000;
const SILENCE_LIMIT = 2 * LEASE;

/** Whatever the server or the role has set, nothing may weaken a commit, cut a write short or round a time. */
const SETTINGS = {
  default_transaction_isolation: 'read committed',
  statement_timeout: 0,
  lock_timeout: 0,
  transaction_timeout: 0,
  extra_float_digits: 3,
  idle_session_timeout: LEASE,
  tcp_user_timeout: LEASE,
  tcp_keepalives_idle: 5,
  tcp_keepalives_interval: 2,
  tcp_keepalives_count: 5,
  // A queue's statistics are always stale, and every statement here is best served by its index.
  plan_cache_mode: 'force_generic_plan',
  enable_seqscan: 'off',
  enable_bitmapscan: 'off',
  max_parallel_workers_per_gather: 0,
  jit: 'off',
  default_toast_compression: 'lz4',
};

/** Leaves out what this server's version or build does not have. */
const SET_UP: Statement[] = [
  {
    text: `SELECT set_config(name, value, false) FROM json_each_text($1) JOIN pg_settings ON name = key
      WHERE enumvals IS NULL OR value = ANY (enumvals)`,
    values: [JSON.stringify(SETTINGS)],
  },
  { text: `SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'` },
  {
    text: `SELECT current_setting('server_version_num'), current_setting('transaction_read_only'),
      (SELECT pid || ' ' || extract(epoch FROM backend_start) FROM pg_stat_activity WHERE pid = pg_backend_pid())`,
  },
];

/** One session with the server, whose transactions run one after another. */
export class Connection {
  /** Resolves to the reason. */
  readonly ended: Promise<string>;
  hasEnded = false;
  /** Called when it stops being overdue. */
  onBack: (() => void) | undefined;
  /** The server's process and when it began, since a process id alone is reused. */
  private backend = '';
  private end!: (reason: string) => void;
  private last: Promise<unknown> = Promise.resolve();
  private trustedUntil = 0;
  private readonly prepared: Prepared = new Map();

  private constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {
    this.ended = new Promise((resolve) => {
      this.end = resolve;
    });
    client.on('error', (error) => this.drop(error.message));
    client.on('end', () => this.drop('the connection was closed'));
  }

  /** Aborting `signal` drops the connection, at that time or later. */
  static async open({ connectionString }: StoreAddress, clock: Clock, signal: AbortSignal): Promise<Connection> {
    const { default: pg } = await import('pg').catch((cause: unknown) => {
      const message = 'A postgres:// store needs the package "pg". Run: npm install pg';
      throw new BeanpostError('UNSUPPORTED', message, { cause });
    });
    signal.throwIfAborted();
    const settings = { connectionTimeoutMillis: CONNECT_LIMIT, fallback_application_name: 'beanpost' };
    const connection = new Connection(new pg.Client({ connectionString, ...settings }), clock);
    const abort = (): void => connection.drop('it was given up');
    signal.addEventListener('abort', abort);
    const ended = connection.ended.then((reason) => {
      signal.removeEventListener('abort', abort);
      throw new Error(reason);
    });
    try {
      await Promise.race([connection.setUp(), ended]);
      return connection;
    } catch (error) {
      abort();
      throw error;
    }
  }

  /** Whether the server has been unheard for so long that it may soon end the session, or may have. */
  get isOverdue(): boolean {
    return this.clock.elapsed() > this.trustedUntil;
  }

  /** One transaction. If it rejects and the connection has not ended, the server refused it and nothing was changed. */
  run(...statements: Statement[]): Promise<Answer[]> {
    const answering = this.last.then(async () => {
      try {
        return await this.send(statements);
      } catch (error) {
        // Only a further answer tells a refusal from the last words of a session that may have committed.
        await this.send([]).catch(() => this.drop(describeError(error).message));
        throw error;
      }
    });
    this.last = answering.catch(() => {});
    return answering;
  }

  async firstRow(text: string): Promise<Answer[number]> {
    return (await this.run({ text }))[0]?.[0] ?? [];
  }

  /** Ends the server's side of a connection that was dropped, which could otherwise hold its lock for a long time. */
  async terminate(dropped: Connection): Promise<void> {
    const text = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE pid || ' ' || extract(epoch FROM backend_start) = $1`;
    await this.run({ text, values: [dropped.backend] }).catch(() => {}); // If forbidden, the lease still runs out.
  }

  /** Drops the connection once nothing has passed either way for this long. */
  limitSilence(limit: number): void {
    const socket = this.client.connection.stream as Socket;
    socket.removeAllListeners('timeout');
    socket.setTimeout(limit, () => this.drop(`no answer for ${formatDuration(limit)}`));
  }

  /** Resolves once the server has let go of the session's lock, or has had time to. */
  async close(): Promise<void> {
    this.limitSilence(1_000);
    await this.run({ text: 'SELECT pg_advisory_unlock_all()' }).catch(() => {});
    this.drop('it was closed');
  }

  drop(reason: string): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.end(reason);
    this.client.end().catch(() => {});
    this.client.connection.stream.destroy();
  }

  private async setUp(): Promise<void> {
    await this.client.connect();
    this.limitSilence(SILENCE_LIMIT);
    const [version, readOnly, backend] = (await this.run(...SET_UP)).at(-1)?.[0] ?? [];
    if (Number(version) < 140_000) throw new Error('the server is too old');
    if (readOnly === 'on') throw new Error('the server is read-only');
    this.backend = backend as string;
  }

  private async send(statements: readonly Statement[]): Promise<Answer[]> {
    const sentAt = this.clock.elapsed();
    const answers = await new Promise<Answer[]>((resolve, reject) => {
      const fail = (error: Error): void => {
        // What the server says as it ends a session is a better reason than the closed socket that follows.
        if ('severity' in error && error.severity === 'FATAL') this.drop(error.message);
        reject(error);
      };
      this.client.query(new Pipeline(statements, this.prepared, resolve, fail));
    });
    const wasOverdue = this.isOverdue;
    this.trustedUntil = sentAt + TRUSTED_FOR;
    if (wasOverdue && !this.isOverdue) this.onBack?.();
    return answers;
  }
}

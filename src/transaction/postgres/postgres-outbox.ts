import { BeanpostError } from '../../core/errors.js';
import { type EncodedBody, payloadSize } from '../../core/message.js';
import { bodyLiteral, lockKey, textLiteral } from '../../core/sql.js';
import type { Environment } from '../../provider/provider.js';
import type { Outbox, OutboxBranch, OutboxCommit, OutboxResource, SendRows } from '../outbox.js';
import { CHANNEL, CommitWatch } from './commit-watch.js';
import type { Database } from './database.js';
import type { Lease } from './lease.js';
import { Work } from './work.js';

const PAGE_ROWS = 1_000;
const PAGE_BYTES = 16 * 1024 * 1024;
/** In base64, this much still fits the longest string that Node can make. */
const STATEMENT_BYTES = 300 * 1024 * 1024;
const SWEEP_ROWS = 10_000;
/** A relay that hangs for this long loses its lock to the next. */
const RELAY_LIMIT = 50_000;

class OutboxWork extends Work implements OutboxBranch {
  constructor(
    lease: Lease,
    private readonly tables: PostgresOutbox,
  ) {
    super(lease);
  }

  async commit({ sends, replies }: OutboxCommit): Promise<void> {
    const { tables, lease } = this;
    try {
      const answers = [...replies].map(([key, reply]) => tables.replyStatement(key, reply));
      await lease.commit(sends.length > 0 ? [...answers, tables.sendsStatement(sends)] : answers);
    } catch (error) {
      await lease.rollback();
      throw error;
    }
  }

  rollback(): Promise<void> {
    return this.lease.rollback();
  }
}

/** The inbox and outbox in PostgreSQL. The mark goes with BEGIN and the sends with COMMIT, so neither adds a round trip. */
export class PostgresOutbox implements Outbox, OutboxResource {
  readonly outbox: Outbox = this;
  readonly isBorrowed = false;
  readonly pollInterval: number;
  private readonly inboxTable: string;
  private readonly outboxTable: string;

  constructor(private readonly database: Database) {
    const { schema, pollInterval } = database.settings;
    this.pollInterval = pollInterval;
    this.inboxTable = `"${schema}".beanpost_inbox`;
    this.outboxTable = `"${schema}".beanpost_outbox`;
  }

  async open(): Promise<void> {
    await this.database.open();
  }

  /** A second run of the same message waits here for the first, and then finds its mark. */
  async begin(keys: readonly string[], timeout: number): Promise<OutboxBranch | undefined> {
    const { database } = this;
    const expiry = `now() + '${Math.ceil(database.settings.inboxRetention / 1000)} s'`;
    // Sorted, so that two batches take their locks in one order.
    const marks = keys.toSorted().map((key) => `('${key}',${expiry})`);
    const marking =
      keys.length > 0 ? `;INSERT INTO ${this.inboxTable} (key, expires_at) VALUES ${marks} ON CONFLICT DO NOTHING` : '';
    const [lease, { rowCount }] = await database.begin(timeout, marking);
    if ((rowCount ?? 0) === keys.length) return new OutboxWork(lease, this);
    await lease.rollback();
    return undefined;
  }

  /** For a transaction that somebody else has opened. The notice goes out when that commits. */
  within(execute: (sql: string) => unknown): OutboxResource {
    const branch: OutboxBranch = {
      commit: async ({ sends }) => {
        if (sends.length > 0)
          await execute(`WITH sent AS (${this.sendsStatement(sends)}) SELECT pg_notify('${CHANNEL}', '') IS NULL`);
      },
      rollback: async () => {},
    };
    return { outbox: this, isBorrowed: true, begin: async () => branch };
  }

  sendsStatement(sends: OutboxCommit['sends']): string {
    if (sends.reduce((sum, { headers, body }) => sum + headers.length + payloadSize(body), 0) > STATEMENT_BYTES) {
      const message = `A transaction may put ${STATEMENT_BYTES} bytes in the outbox. Split the work into several.`;
      throw new BeanpostError('MESSAGE_TOO_LARGE', message);
    }
    const rows = sends.map(
      ({ broker, destination, headers, body }) =>
        `(${[broker, destination, headers].map(textLiteral)},${bodyLiteral(body)})`,
    );
    return `INSERT INTO ${this.outboxTable} (broker, destination, headers, body) VALUES ${rows}`;
  }

  replyStatement(key: string, { contentType, payload }: EncodedBody): string {
    return `UPDATE ${this.inboxTable} SET reply_type = ${textLiteral(contentType)}, reply = ${bodyLiteral(payload)} WHERE key = '${key}'`;
  }

  async lookUp(key: string): Promise<{ reply: EncodedBody | undefined } | undefined> {
    const { rows } = await this.database.query(
      `SELECT reply_type, encode(reply, 'base64') AS reply FROM ${this.inboxTable} WHERE key = '${key}'`,
    );
    const [mark] = rows;
    if (!mark) return undefined;
    return {
      reply:
        mark.reply === null
          ? undefined
          : { payload: Buffer.from(mark.reply, 'base64'), contentType: mark.reply_type ?? undefined },
    };
  }

  async drain(broker: string, skip: readonly string[], send: SendRows): Promise<boolean> {
    const table = this.outboxTable;
    const ours = `broker = ${textLiteral(broker)}`;
    const wanted = skip.length > 0 ? `AND destination NOT IN (${skip.map(textLiteral)})` : '';
    const lease = await this.database.leaseInTime();
    // The rows are read by a statement after the lock's, so that they include what the last holder has left.
    const { rows } = await lease.run(`
      BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = ${RELAY_LIMIT};
      SELECT pg_advisory_xact_lock(${lockKey(`relay ${table} ${broker}`)});
      SELECT id::text AS row, destination, headers, encode(body, 'base64') AS body, total::text FROM (
        SELECT *, sum(octet_length(body)) OVER (ORDER BY id) AS total FROM (
          SELECT * FROM ${table} WHERE ${ours} AND error IS NULL ${wanted} ORDER BY id LIMIT ${PAGE_ROWS}) AS first) AS page
      WHERE total - octet_length(body) < ${PAGE_BYTES} ORDER BY id`);
    try {
      const page = rows.map(({ row, destination, headers, body }) => ({
        id: row,
        destination,
        headers,
        body: Buffer.from(body, 'base64'),
      }));
      const { sent, refused } = page.length > 0 ? await send(page, () => lease.drop()) : { sent: [], refused: [] };
      const marks = refused.map(
        ({ id, error }) => `UPDATE ${table} SET error = ${textLiteral(error)} WHERE ${ours} AND id = ${id}`,
      );
      await lease.commit(
        sent.length > 0 ? [...marks, `DELETE FROM ${table} WHERE ${ours} AND id = ANY ('{${sent}}'::bigint[])`] : marks,
      );
    } finally {
      await lease.rollback();
    }
    return rows.length === PAGE_ROWS || Number(rows.at(-1)?.total) >= PAGE_BYTES;
  }

  async sweep(): Promise<boolean> {
    const table = this.inboxTable;
    const old = `SELECT key FROM ${table} WHERE expires_at < now() ORDER BY expires_at LIMIT ${SWEEP_ROWS} FOR UPDATE SKIP LOCKED`;
    return (await this.database.query(`DELETE FROM ${table} WHERE key = ANY (ARRAY (${old}))`)).rowCount === SWEEP_ROWS;
  }

  async stale(): Promise<Map<string, number>> {
    const { rows } = await this.database.query(
      `SELECT broker, count(*)::text FROM ${this.outboxTable} WHERE error IS NULL AND created_at < now() - interval '5 minutes' GROUP BY broker`,
    );
    return new Map(rows.map(({ broker, count }) => [broker, Number(count)]));
  }

  watch(wake: () => void, environment: Environment): () => Promise<void> {
    const watch = new CommitWatch(() => this.database.createClient(), wake, environment);
    return () => watch.close();
  }
}

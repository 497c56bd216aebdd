import type { Spec } from '../../../core/destination-spec.js';
import { BeanpostError } from '../../../core/errors.js';
import { describeError } from '../../../core/failure.js';
import type { Storage, StoredDecision } from '../../provider.js';
import type { Batch, RowSummary, Rows, Store, StoredLogbook, StoreHost, Written } from '../store.js';
import { parseAddress, type StoreAddress } from './address.js';
import type { Connection } from './connection.js';
import { Ownership } from './ownership.js';
import type { Answer, Statement } from './pipeline.js';
import { decisionsOf, keysOf, logbooksOf, rowsOf, Statements, specsOf, summariesOf, writtenOf } from './statements.js';

const DISK_FULL = '53100';
/** Another's epoch, and a server made read-only. A new session finds out whether the store is still ours. */
const NEEDS_NEW_SESSION = ['23502', '25006'];
const NOT_OUR_TABLES = 'The schema holds tables of something else. Give the store its own, with "schema" in the URL.';
const ADVICE: Record<string, string> = {
  '42501': 'Grant the role CREATE on the database, or make the schema for it with CREATE SCHEMA … AUTHORIZATION.',
  '42P07': NOT_OUR_TABLES,
  '42703': NOT_OUR_TABLES,
};

/** The store in a schema of a PostgreSQL database. A write is one round trip, and waits through an outage. */
export class PostgresStore implements Store {
  readonly durable = true;
  identity = 'postgres:';
  // These two hold the password, so they are hidden from whatever prints the provider.
  readonly #address: StoreAddress;
  #ownership: Ownership | undefined;
  private readonly sql: Statements;

  constructor(url: string) {
    this.#address = parseAddress(url);
    this.sql = new Statements(this.#address.schema);
  }

  get problem(): string | undefined {
    return this.#ownership?.problem;
  }

  async open(host: StoreHost): Promise<Spec[]> {
    const ownership = new Ownership(this.#address, host);
    this.#ownership = ownership;
    try {
      await ownership.acquire();
      this.identity = `postgres:${ownership.found.id}`;
      return specsOf(await this.ask(this.sql.destinations()));
    } catch (error) {
      await ownership.close();
      throw this.explain(error);
    }
  }

  async scan(after: number, limit: number): Promise<RowSummary[]> {
    return summariesOf(await this.ask(this.sql.scan(after, limit)));
  }

  async read(seqs: readonly number[]): Promise<Rows> {
    return rowsOf(await this.ask(this.sql.read(seqs)));
  }

  async remembered(keys: readonly string[], now: number): Promise<string[]> {
    return keysOf(await this.ask(this.sql.remembered(keys, now)));
  }

  async decisions(): Promise<StoredDecision[]> {
    return decisionsOf(await this.ask(this.sql.decisions()));
  }

  async logbooks(): Promise<Map<string, StoredLogbook>> {
    return logbooksOf(await this.ask(this.sql.logbooks()));
  }

  async storage(): Promise<Storage> {
    return { size: Number((await this.ask(this.sql.size()))[0]?.[0]), free: undefined };
  }

  /** Writes are numbered, so the next session can tell whether one whose answer was lost is stored. */
  async write(batch: Batch): Promise<Written> {
    const { ownership } = this;
    const number = ownership.writes + 1;
    const { before, results, after } = this.sql.write(batch, number, ownership.found.epoch);
    let isInDoubt = false;
    const attempt = async (connection: Connection): Promise<Answer[]> => {
      const isStored = ownership.found.writes === number;
      try {
        if (isStored) return await connection.run(...results);
        const answers = await connection.run(...before, ...results, ...after);
        return answers.slice(before.length, before.length + results.length);
      } catch (error) {
        isInDoubt = isStored || connection.hasEnded;
        const { message, code = '' } = describeError(error);
        // A write that is stored must not be reported as failed, so its results are asked for until they come.
        if (isStored || NEEDS_NEW_SESSION.includes(code)) connection.drop(message);
        throw error;
      }
    };
    const answers = await this.untilAnswered(attempt).catch((cause: unknown) => {
      if (!isInDoubt) throw cause;
      const message = `The connection to ${this.#address.name} was lost during a write, which may or may not be stored.`;
      throw new BeanpostError('OUTCOME_UNKNOWN', message, { cause });
    });
    ownership.writes = number;
    return writtenOf(batch, answers);
  }

  dropConnection(): void {
    this.#ownership?.dropConnection();
  }

  stopWaiting(): void {
    this.#ownership?.stopWaiting();
  }

  async close(): Promise<void> {
    await this.#ownership?.close();
  }

  private get ownership(): Ownership {
    if (this.#ownership) return this.#ownership;
    throw new BeanpostError('STORE_FAILED', 'The store is not open.');
  }

  private async ask(statement: Statement): Promise<Answer> {
    return (await this.untilAnswered((connection) => connection.run(statement)))[0] ?? [];
  }

  private async untilAnswered(attempt: (connection: Connection) => Promise<Answer[]>): Promise<Answer[]> {
    for (;;) {
      const connection = await this.ownership.session();
      try {
        return await attempt(connection);
      } catch (error) {
        if (!connection.hasEnded) throw this.explain(error);
      }
    }
  }

  private explain(error: unknown): BeanpostError {
    if (error instanceof BeanpostError) return error;
    const store = `The store at ${this.#address.name}`;
    const { message, code = '' } = describeError(error);
    if (code === DISK_FULL) {
      return new BeanpostError('STORE_FULL', `${store} is on a full disk, so nothing was stored. Free some space.`);
    }
    const advice = ADVICE[code] ? ` ${ADVICE[code]}` : '';
    return new BeanpostError('STORE_FAILED', `${store} failed: ${message}${code && ` (${code})`}.${advice}`);
  }
}

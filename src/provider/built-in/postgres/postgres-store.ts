import type { Spec } from '../../../core/destination-spec.js';
import { BeanpostError } from '../../../core/errors.js';
import { describeError } from '../../../core/failure.js';
import { isRefusal } from '../../../core/sql.js';
import type { StoredDecision } from '../../provider.js';
import { toRows, toSummaries } from '../columns.js';
import type { Batch, RowSummary, Rows, Store, StoreHost, Written } from '../store.js';
import { parseAddress, type StoreAddress } from './address.js';
import type { Answers, Connection } from './connection.js';
import { Ownership } from './ownership.js';
import { readCells, Statements, summaryCells } from './statements.js';

const DISK_FULL = '53100';

/** The store in a schema of a PostgreSQL database. A write is one round trip, and waits through an outage. */
export class PostgresStore implements Store {
  readonly durable = true;
  identity = 'postgres:';
  // These two hold the password, so they are hidden from whatever prints the provider.
  readonly #address: StoreAddress;
  #ownership: Ownership | undefined;
  private readonly sql: Statements;
  private writes = 0;
  /** A write whose fate could not be learnt. No other may follow it. */
  private doubt: BeanpostError | undefined;

  constructor(url: string) {
    this.#address = parseAddress(url);
    this.sql = new Statements(this.#address.schema);
  }

  get problem(): string | undefined {
    return this.#ownership?.problem;
  }

  async open(host: StoreHost): Promise<Spec[]> {
    const ownership = new Ownership(this.#address, host, () => this.writes);
    this.#ownership = ownership;
    this.doubt = undefined;
    try {
      await ownership.acquire();
      this.identity = `postgres:${ownership.id}`;
      this.writes = ownership.writesFound;
      return (await this.rowsOf(this.sql.destinations())).map(([spec]) => JSON.parse(spec as string));
    } catch (error) {
      await ownership.close();
      throw this.explain(error);
    }
  }

  async scan(after: number, limit: number): Promise<RowSummary[]> {
    return toSummaries(summaryCells(await this.rowsOf(this.sql.scan(after, limit))));
  }

  async read(seqs: readonly number[]): Promise<Rows> {
    return toRows(readCells(await this.rowsOf(this.sql.read(seqs))));
  }

  async remembered(keys: readonly string[], now: number): Promise<string[]> {
    return (await this.rowsOf(this.sql.remembered(keys, now))).map(([key]) => key as string);
  }

  async decisions(): Promise<StoredDecision[]> {
    const rows = await this.rowsOf(this.sql.decisions());
    return rows.map(([id, resources]) => ({ id: id as string, resources: JSON.parse(resources as string) }));
  }

  /** Writes are numbered, so the next session can tell whether one whose answer was lost is stored. */
  async write(batch: Batch): Promise<Written> {
    if (this.doubt) throw this.doubt;
    const number = this.writes + 1;
    const results = this.sql.results(batch, number);
    const [before, after] = this.sql.write(batch, number);
    let isInDoubt = false;
    try {
      const [keys = [], claimed = []] = await this.untilAnswered(async (connection) => {
        if (isInDoubt && this.#ownership?.writesFound === number) return connection.query(results);
        isInDoubt = true;
        const answers = await connection.query([...before, results, ...after].join(';')).catch((error: unknown) => {
          isInDoubt = !isRefusal(error);
          throw error;
        });
        return answers.slice(before.length);
      });
      this.writes = number;
      const fresh = new Set(keys.map(([key]) => key));
      return { duplicates: batch.putOnce.map(({ key }) => !fresh.delete(key)), claimed: toRows(readCells(claimed)) };
    } catch (error) {
      if (!isInDoubt) throw error;
      const message = `The connection to ${this.#address.name} was lost during a write, which may or may not be stored.`;
      this.doubt = new BeanpostError('OUTCOME_UNKNOWN', message, { cause: error });
      throw this.doubt;
    }
  }

  stopWaiting(): void {
    this.#ownership?.stopWaiting();
  }

  async close(): Promise<void> {
    await this.#ownership?.close();
  }

  private async rowsOf(statement: string): Promise<Answers[number]> {
    return (await this.untilAnswered((connection) => connection.query(statement)))[0] ?? [];
  }

  private async untilAnswered(ask: (connection: Connection) => Promise<Answers>): Promise<Answers> {
    if (!this.#ownership) throw new BeanpostError('STORE_FAILED', 'The store is not open.');
    for (;;) {
      const connection = await this.#ownership.session();
      try {
        return await ask(connection);
      } catch (error) {
        if (!connection.hasEnded) throw this.explain(error);
      }
    }
  }

  private explain(error: unknown): BeanpostError {
    if (error instanceof BeanpostError) return error;
    const store = `The store at ${this.#address.name}`;
    const { message, code } = describeError(error);
    if (code === DISK_FULL)
      return new BeanpostError('STORE_FULL', `${store} is on a full disk, so nothing was stored. Free some space.`);
    return new BeanpostError('STORE_FAILED', `${store} failed: ${message}${code ? ` (${code})` : ''}.`);
  }
}

import type { PoolClient, QueryConfig, QueryResult } from 'pg';
import { BeanpostError } from '../../core/errors.js';
import { isRefusal } from '../../core/sql.js';
import { cancelStatement } from './cancel.js';

/** For beanpost's own statements. */
export const STATEMENT_LIMIT = 60_000;

const ABORTED = '25P02';

/** A connection from the pool, until its transaction ends. Its statements run one after another. */
export class Lease {
  private last: Promise<unknown> = Promise.resolve();
  private running = 0;
  private isReleased = false;
  private broken: Error | undefined;
  /** The latest that the server refused, which may have aborted the transaction. */
  private refusal: Error | undefined;
  private readonly onError = (error: Error): void => {
    this.broken ??= error;
  };

  constructor(readonly client: PoolClient) {
    client.on('error', this.onError);
  }

  get isBusy(): boolean {
    return this.running > 0;
  }

  query(query: string | QueryConfig, values?: unknown[], onSent?: () => void): Promise<QueryResult> {
    const ask = async (): Promise<QueryResult> => {
      try {
        if (this.isReleased)
          throw new BeanpostError('TRANSACTION_ENDED', 'The transaction was rolled back before this query could run.');
        if (this.broken) throw this.broken;
        onSent?.();
        return await this.client.query(query, values);
      } catch (error) {
        if (isRefusal(error) && error.code !== ABORTED) this.refusal = error;
        throw error;
      } finally {
        this.running--;
      }
    };
    const asking = this.running++ === 0 ? ask() : this.last.then(ask);
    this.last = asking.catch(() => {});
    return asking;
  }

  /** From now on every statement fails with `reason`, the commit included. */
  doom(reason: Error): Error {
    this.broken ??= reason;
    return reason;
  }

  /** For beanpost's own statements. Resolves to the result of the last. After a failure the lease is over, and rolled back. */
  async run(text: string, onSent?: () => void): Promise<QueryResult> {
    try {
      const results: QueryResult | QueryResult[] = await this.query(
        { text, query_timeout: STATEMENT_LIMIT } as QueryConfig,
        undefined,
        onSent,
      );
      return [results].flat().at(-1) as QueryResult;
    } catch (error) {
      if (!isRefusal(error)) this.release(true);
      await this.rollback().catch(() => {});
      throw isRefusal(error) && error.code === ABORTED ? this.aborted() : error;
    }
  }

  async finish(text: string): Promise<QueryResult> {
    const result = await this.run(text);
    this.release(false);
    return result;
  }

  /** Ends the transaction by COMMIT or PREPARE, which PostgreSQL turns into a rollback if a statement has failed. */
  async conclude(text: string, onSent: () => void): Promise<void> {
    if ((await this.run(text, onSent)).command !== 'ROLLBACK') return;
    this.release(false);
    throw this.aborted();
  }

  async commit(statements: readonly string[]): Promise<void> {
    let wasSent = false;
    try {
      await this.conclude([...statements, 'COMMIT'].join(';'), () => {
        wasSent = true;
      });
    } catch (cause) {
      if (!wasSent || isRefusal(cause) || cause instanceof BeanpostError) throw cause;
      throw new BeanpostError(
        'OUTCOME_UNKNOWN',
        'The connection to PostgreSQL was lost during a commit, which may or may not have happened.',
        { cause },
      );
    }
    this.release(false);
  }

  /** A rollback does not queue behind a running statement: cancelling that and closing the connection does the same. */
  async rollback(): Promise<void> {
    if (this.isReleased) return;
    if (this.isBusy) cancelStatement(this.client);
    const isDone =
      !this.isBusy && (await this.query({ text: 'ROLLBACK', query_timeout: 5_000 } as QueryConfig).catch(() => false));
    this.release(!isDone);
  }

  /** Cuts the connection as a network fault would, unless it is somebody else's by now. */
  drop(): void {
    if (!this.isReleased) this.client.connection.stream.destroy();
  }

  release(destroy: boolean): void {
    if (this.isReleased) return;
    this.isReleased = true;
    this.client.release(destroy || this.broken !== undefined);
    this.client.off('error', this.onError);
  }

  private aborted(): BeanpostError {
    const message = `A statement failed (${this.refusal?.message ?? 'its error was not seen'}), and PostgreSQL then refuses the rest of its transaction. Let the error through, or put the statement in a savepoint.`;
    return new BeanpostError('ROLLED_BACK', message, { cause: this.refusal });
  }
}

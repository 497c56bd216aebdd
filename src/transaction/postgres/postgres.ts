import type { Pool, QueryConfig, QueryResult, QueryResultRow } from 'pg';
import { BeanpostError, handled } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { hasMethods, invalidOption, parseOptions } from '../../core/options.js';
import { currentMember } from '../current.js';
import { PARTICIPANT, type Resource } from '../resource.js';
import { Database } from './database.js';
import { type PostgresOptions, postgresOptions } from './options.js';
import { PostgresOutbox } from './postgres-outbox.js';
import { PreparedTransactions } from './prepared.js';
import type { Work } from './work.js';

/** Runs one statement, which has no parameters, in a transaction that you have opened. A `pg` client is one as it is. */
export type SqlRunner = ((sql: string) => unknown) | { query(sql: string): unknown };

/** Makes a `pg` pool a resource, for the `resources` of a bean or a transaction. The pool stays yours to end. */
export function postgres(pool: Pool, options: PostgresOptions = {}): Postgres {
  if (!hasMethods(pool, 'connect', 'query', 'on') || typeof pool.totalCount !== 'number') {
    throw invalidOption('postgres()', 'the first argument must be a Pool from "pg"');
  }
  const database = new Database(pool, parseOptions('postgres()', postgresOptions, options));
  return new Postgres(database.settings.twoPhase ? new PreparedTransactions(database) : new PostgresOutbox(database));
}

export class Postgres {
  readonly [PARTICIPANT]: PostgresOutbox | PreparedTransactions;
  /** For Drizzle, Kysely and other libraries that take a `pg` pool. All that they do runs in the current transaction. */
  readonly pool: Pool;

  constructor(participant: PostgresOutbox | PreparedTransactions) {
    this[PARTICIPANT] = participant;
    const connect = async (): Promise<object> => ({ query: this.queryFor.bind(this, {}), release: () => {} });
    this.pool = Object.assign(new TransactionalPool(), { query: this.query.bind(this), connect }) as unknown as Pool;
  }

  /** As `pg`'s own, in the current transaction. It rejects if there is none that has this resource. */
  query<Row extends QueryResultRow = QueryResultRow>(
    query: string | QueryConfig,
    values?: unknown[],
  ): Promise<QueryResult<Row>> {
    return this.queryFor(this, query, values);
  }

  /** A resource for sending inside a transaction that you or your ORM have opened. The messages leave when that commits. */
  within(runner: SqlRunner): Resource {
    const outbox = this[PARTICIPANT];
    if (!(outbox instanceof PostgresOutbox)) {
      throw new BeanpostError(
        'UNSUPPORTED',
        'within() writes to the outbox, so it needs a postgres(pool) without "twoPhase".',
      );
    }
    if (typeof runner !== 'function' && (!hasMethods(runner, 'query') || 'totalCount' in runner)) {
      throw invalidOption(
        'within()',
        'the argument must be the client that has the transaction, not a pool, or a function that runs SQL in it',
      );
    }
    return { [PARTICIPANT]: outbox.within(typeof runner === 'function' ? runner : (sql) => runner.query(sql)) };
  }

  private queryFor(caller: object, query: string | QueryConfig, values?: unknown[]): Promise<QueryResult> {
    try {
      const { scope, member } = currentMember(this[PARTICIPANT]);
      const { refusal } = scope;
      if (refusal) {
        // Such a query is rarely awaited, so it is logged rather than left to end the process.
        scope.transaction?.log.error({ error: describeError(refusal) }, 'a late query was refused');
        return handled(Promise.reject(refusal));
      }
      member.isUsed = true;
      return (member.work as unknown as Work).query(caller, query, values);
    } catch (error) {
      return Promise.reject(error);
    }
  }
}

/** Drizzle tells a pool by its class's name. */
class TransactionalPool {
  async end(): Promise<void> {}
}

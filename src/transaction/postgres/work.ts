import type { QueryConfig, QueryResult } from 'pg';
import { BeanpostError } from '../../core/errors.js';
import type { Lease } from './lease.js';

/** A statement that begins or ends a transaction, as opposed to one that deals with a savepoint. */
const CONTROL = /^\s*(begin|start\s+transaction|commit|end|rollback|abort)\b(?![^;]*\b(?:to|prepared)\b)([^;]*)/i;
const SAVEPOINT = 'beanpost_nested';

/** The user's statements in one transaction. A transaction that they or their ORM begin inside it becomes a savepoint. */
export abstract class Work {
  private depth = 0;

  constructor(protected readonly lease: Lease) {}

  query(query: string | QueryConfig, values?: unknown[]): Promise<QueryResult> {
    // A cursor or a stream is driven by its owner.
    if (typeof query === 'object' && 'submit' in query) return this.lease.client.query(query);
    const text = typeof query === 'string' ? query : query.text;
    const control = CONTROL.exec(text);
    return control ? this.nest(control, text) : this.lease.query(query, values);
  }

  private async nest([whole, verb = '', rest = '']: RegExpExecArray, text: string): Promise<QueryResult> {
    const begins = /^(begin|start)/i.test(verb);
    if (/^[\s;]*$/.test(text.slice(whole.length)) === false) throw refusal('Send it as a statement of its own');
    if (/isolation|read|chain/i.test(rest)) throw refusal('For an isolation level, use postgres(pool, { isolation })');
    if (!begins && this.depth === 0) throw refusal('Return to commit it, or throw to roll it back');
    const undo = /^(rollback|abort)/i.test(verb) ? `ROLLBACK TO ${SAVEPOINT};` : '';
    const results: QueryResult | QueryResult[] = await this.lease.query(
      begins ? `SAVEPOINT ${SAVEPOINT}` : `${undo}RELEASE ${SAVEPOINT}`,
    );
    this.depth += begins ? 1 : -1;
    return [results].flat()[0] as QueryResult;
  }
}

function refusal(wayOut: string): BeanpostError {
  return new BeanpostError('UNSUPPORTED', `This statement would control a transaction that is beanpost's. ${wayOut}.`);
}

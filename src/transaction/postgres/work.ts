import type { QueryConfig, QueryResult } from 'pg';
import { BeanpostError } from '../../core/errors.js';
import type { Lease } from './lease.js';

/** A statement that begins or ends a transaction, as opposed to one that deals with a savepoint. */
const CONTROL =
  /^(?:\s|--[^\n]*\n|\/\*(?:(?!\*\/).)*\*\/)*(begin|start\s+transaction|commit|end|rollback|abort)\b(?![^;]*\b(?:to|prepared)\b)([^;]*)/is;
const SAVEPOINT = 'beanpost_nested';

/** The user's statements in one transaction. A transaction that they or their ORM begin inside it becomes a savepoint. */
export abstract class Work {
  /** Who has begun each nested transaction, the innermost last. */
  private readonly nested: object[] = [];
  /** Nested transactions have run side by side, so that rolling one back would undo statements of another. */
  private isTangled = false;

  constructor(protected readonly lease: Lease) {}

  /** `caller` stands for the connection that an ORM believes it has. */
  query(caller: object, query: string | QueryConfig, values?: unknown[]): Promise<QueryResult> {
    if (this.nested.includes(caller) && this.nested.at(-1) !== caller) this.isTangled = true;
    // A cursor or a stream is driven by its owner.
    if (typeof query === 'object' && 'submit' in query) return this.lease.client.query(query);
    const text = typeof query === 'string' ? query : query.text;
    const control = CONTROL.exec(text);
    return control ? this.nest(caller, control, text) : this.lease.query(query, values);
  }

  dropConnection(): void {
    this.lease.drop();
  }

  private async nest(
    caller: object,
    [whole, verb = '', rest = '']: RegExpExecArray,
    text: string,
  ): Promise<QueryResult> {
    if (/[^\s;]/.test(text.slice(whole.length))) throw refusal('Send it as a statement of its own');
    if (/isolation|read|chain/i.test(rest)) throw refusal('For an isolation level, use postgres(pool, { isolation })');
    if (/^(begin|start)/i.test(verb)) {
      this.nested.push(caller);
      return this.lease.query(`SAVEPOINT ${SAVEPOINT}`);
    }
    if (!this.nested.includes(caller)) throw refusal('Return to commit it, or throw to roll it back');
    const undoes = /^(rollback|abort)/i.test(verb);
    if (undoes && this.isTangled) {
      const message =
        'A nested transaction that ran beside another cannot be rolled back alone, so all the work was. Run them one after another.';
      throw this.lease.doom(new BeanpostError('ROLLED_BACK', message));
    }
    const results: QueryResult | QueryResult[] = await this.lease.query(
      `${undoes ? `ROLLBACK TO ${SAVEPOINT};` : ''}RELEASE ${SAVEPOINT}`,
    );
    this.nested.splice(this.nested.lastIndexOf(caller), 1);
    if (this.nested.length === 0) this.isTangled = false;
    return [results].flat()[0] as QueryResult;
  }
}

function refusal(wayOut: string): BeanpostError {
  return new BeanpostError('UNSUPPORTED', `This statement would control a transaction that is beanpost's. ${wayOut}.`);
}

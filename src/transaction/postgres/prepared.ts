import type { Client } from 'pg';
import { BeanpostError } from '../../core/errors.js';
import { isRefusal, textLiteral } from '../../core/sql.js';
import type { Branch, BranchOptions, TwoPhaseResource } from '../resource.js';
import type { Database } from './database.js';
import type { Lease } from './lease.js';
import { Work } from './work.js';

const NO_SUCH_TRANSACTION = '42704';

/** It keeps its connection through both phases, since the rest of the pool may be waiting for its locks. */
class PreparedBranch extends Work implements Branch {
  private state: 'open' | 'in doubt' | 'prepared' = 'open';

  constructor(
    lease: Lease,
    private readonly id: string,
  ) {
    super(lease);
  }

  async prepare(): Promise<void> {
    try {
      await this.lease.conclude(`PREPARE TRANSACTION ${textLiteral(this.id)}`, () => {
        this.state = 'in doubt';
      });
      this.state = 'prepared';
    } catch (error) {
      if (isRefusal(error) || error instanceof BeanpostError) this.state = 'open';
      throw error;
    }
  }

  async commit(): Promise<void> {
    await (this.state === 'open'
      ? this.lease.commit([])
      : this.lease.finish(`COMMIT PREPARED ${textLiteral(this.id)}`));
  }

  async rollback(): Promise<void> {
    if (this.state === 'in doubt')
      throw new BeanpostError('OUTCOME_UNKNOWN', 'The connection was lost while the transaction was being prepared.');
    await (this.state === 'open'
      ? this.lease.rollback()
      : this.lease.finish(`ROLLBACK PREPARED ${textLiteral(this.id)}`));
  }

  abandon(): void {
    this.lease.release(false);
  }
}

/** Two-phase commit through PostgreSQL's prepared transactions. */
export class PreparedTransactions implements TwoPhaseResource {
  constructor(private readonly database: Database) {}

  /** A copy of a database has the id of the original, so the name has the database's own too. */
  async open(): Promise<string> {
    let name = '';
    const id = await this.database.open(async (client) => {
      const { rows } = await client.query(
        `SELECT current_setting('max_prepared_transactions') AS most, current_database()::text AS name`,
      );
      name = rows[0].name;
      this.assertRoom(Number(rows[0].most));
    });
    return `postgres:${name}:${id}`;
  }

  async begin({ id, timeout }: BranchOptions): Promise<Branch> {
    const [lease] = await this.database.begin(timeout);
    return new PreparedBranch(lease, id);
  }

  recover(prefix: string): Promise<string[]> {
    return this.database.apart(async (client: Client) => {
      const { rows } = await client.query(
        'SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1)',
        [prefix],
      );
      return rows.map(({ gid }) => gid);
    });
  }

  commit(id: string): Promise<void> {
    return this.resolve('COMMIT', id);
  }

  rollback(id: string): Promise<void> {
    return this.resolve('ROLLBACK', id);
  }

  private async resolve(verb: string, id: string): Promise<void> {
    try {
      await this.database.apart((client) => client.query(`${verb} PREPARED ${client.escapeLiteral(id)}`));
    } catch (error) {
      if (!isRefusal(error) || error.code !== NO_SUCH_TRANSACTION) throw error;
    }
  }

  private assertRoom(most: number): void {
    const { poolSize } = this.database;
    if (most >= poolSize) return;
    throw new BeanpostError(
      'UNSUPPORTED',
      `PostgreSQL allows ${most} prepared transactions, and each of the pool's ${poolSize} connections may need one. Set max_prepared_transactions to at least its max_connections and restart it, or remove "twoPhase".`,
    );
  }
}

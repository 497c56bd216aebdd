import { handled } from '../core/errors.js';
import { type FaultPoints, undergo } from '../core/faults/fault-points.js';
import type { Provider } from '../provider/provider.js';
import type { OutboxBranch, OutboxCommit } from './outbox.js';
import type { Branch } from './resource.js';

type AnyBranch = Branch | OutboxBranch;

/** Begins a branch at the point `begin`. What it resolves to still needs a `FaultyBranch` for the other points. */
export async function beginAtPoint(
  points: FaultPoints,
  begin: () => Promise<AnyBranch | undefined>,
): Promise<AnyBranch | undefined> {
  const firing = points.meet('begin');
  if (firing?.action !== 'drop') return undergo(firing, { code: 'RESOURCE_FAILED' }).then(begin);
  // Cut before the answer to its beginning has been used, so the work never starts.
  const branch = await begin();
  branch?.dropConnection?.();
  if (branch) await undo(branch);
  throw firing.failure('RESOURCE_FAILED');
}

/** Ends a branch through the fault points. A step that fails leaves the branch as a lost connection would. */
export class FaultyBranch implements Branch, OutboxBranch {
  private isPrepared = false;

  constructor(
    private readonly branch: AnyBranch,
    private readonly provider: Provider,
    private readonly points: FaultPoints,
  ) {}

  async prepare(): Promise<void> {
    await this.step('prepare', async () => {
      await (this.branch as Branch).prepare();
      this.isPrepared = true;
    });
    await this.points.pass('afterPrepare', { code: 'RESOURCE_FAILED', drop: this.dropBroker });
  }

  async commit(outboxCommit?: OutboxCommit): Promise<void> {
    const { points, branch } = this;
    if (this.isPrepared)
      await this.orLetGo(points.pass('afterBrokerCommit', { code: 'RESOURCE_FAILED', drop: this.dropDatabase }));
    await this.step('commit', () => (outboxCommit ? branch.commit(outboxCommit) : (branch as Branch).commit()));
    await points.pass('afterDatabaseCommit', { code: 'OUTCOME_UNKNOWN', drop: this.dropBroker });
  }

  rollback(): Promise<void> {
    return this.step('rollback', () => this.branch.rollback());
  }

  abandon(): void {
    (this.branch as Branch).abandon?.();
  }

  private readonly dropBroker = (): void => this.provider.dropConnection?.();

  private get dropDatabase(): (() => void) | undefined {
    return this.branch.dropConnection?.bind(this.branch);
  }

  /** A drop comes while the statement is on its way, so that nobody knows whether it has run. */
  private async step(point: 'prepare' | 'commit' | 'rollback', run: () => Promise<void>): Promise<void> {
    const firing = this.points.meet(point);
    const drop = this.dropDatabase;
    if (firing?.action === 'drop' && drop) {
      const running = handled(run());
      // Before the next look at the sockets, so that the answer cannot have come.
      await new Promise(process.nextTick);
      drop();
      return running;
    }
    if (firing) {
      const passing = undergo(firing, { code: 'RESOURCE_FAILED' });
      // A failed prepare is followed by a rollback, and the other two by nothing.
      await (point === 'prepare' ? passing : this.orLetGo(passing));
    }
    return run();
  }

  /** Without its connection, work that is prepared stays in doubt, and any other is rolled back. */
  private async orLetGo(passing: Promise<void>): Promise<void> {
    try {
      await passing;
    } catch (error) {
      if (this.isPrepared) this.abandon();
      else await undo(this.branch);
      throw error;
    }
  }
}

async function undo(branch: AnyBranch): Promise<void> {
  try {
    await branch.rollback();
  } catch {
    // The injected failure is the one to report.
  }
}

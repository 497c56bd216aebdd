import { setImmediate } from 'node:timers/promises';
import { BeanpostError, handled } from '../../core/errors.js';
import { type Firing, undergo } from '../../core/faults/fault-points.js';
import type { Outgoing, Provider, Settlement } from '../provider.js';
import type { ConsumerParts } from './faulty-consumer.js';

/** Makes the real commit. */
type Write = (sends: readonly Outgoing[], settlements: readonly Settlement[]) => Promise<void>;

interface Commit {
  readonly sends: readonly Outgoing[];
  readonly settlements: readonly Settlement[];
  readonly write: Write;
  /** Its sends are with the provider, or never will be. */
  readonly onLeft: () => void;
}

/** A provider's commits, with the points `send` and `acknowledge`. One that no fault holds up is passed on at once. */
export class FaultyCommits {
  /** By destination, the last commit that has not left. Later sends wait behind it, as the contract's order demands. */
  private readonly lines = new Map<string, Promise<void>>();

  constructor(
    private readonly provider: Provider,
    private readonly parts: ConsumerParts,
  ) {}

  commit(sends: readonly Outgoing[], settlements: readonly Settlement[], write: Write): Promise<void> {
    const targets = targetsOf(sends);
    const ahead = targets.flatMap((name) => this.lines.get(name) ?? []);
    let onLeft!: () => void;
    const left = new Promise<void>((resolve) => {
      onLeft = () => {
        for (const name of targets) if (this.lines.get(name) === left) this.lines.delete(name);
        resolve();
      };
    });
    for (const name of targets) this.lines.set(name, left);
    const commit = { sends, settlements, write, onLeft };
    const outcome = ahead.length > 0 ? Promise.all(ahead).then(() => this.send(commit)) : this.send(commit);
    outcome.catch(onLeft);
    return outcome;
  }

  private async send(commit: Commit): Promise<void> {
    const { points, dropConnection } = this.parts;
    const firing = commit.sends.length > 0 ? points.meet('send', targetsOf(commit.sends)) : undefined;
    if (firing?.action === 'drop' && this.provider.dropConnection) {
      // Cut while the sends are on their way, so that nobody knows whether they have arrived.
      const outcome = handled(this.acknowledge(commit));
      await setImmediate();
      dropConnection();
      return outcome;
    }
    if (firing) await undergo(firing, { code: 'NOT_SENT', drop: dropConnection });
    return this.acknowledge(commit);
  }

  private async acknowledge(whole: Commit): Promise<void> {
    const { points, handouts } = this.parts;
    const holders = whole.settlements.flatMap(({ kind, delivery }) =>
      kind === 'acknowledge' ? (handouts.holderOf(delivery) ?? []) : [],
    );
    const sources = holders.flatMap(({ destinations }) => destinations);
    if (sources.length === 0 || !points.watches('acknowledge', sources)) return this.forward(whole);
    let commit = whole;
    if (!this.provider.capabilities.atomicCommit && whole.sends.length > 0) {
      // Such a provider has its sends confirmed before it acknowledges, and the point is between the two.
      await this.forward({ ...whole, settlements: [] });
      commit = { ...whole, sends: [] };
    }
    const firing = points.meet('acknowledge', sources);
    if (firing) await this.failToAcknowledge(firing, commit);
    return this.forward(commit);
  }

  /** An atomic commit fails as a write does. Any other acknowledgement fails only by losing its delivery. */
  private failToAcknowledge(firing: Firing, { settlements }: Commit): Promise<void> {
    const { handouts, dropConnection: drop } = this.parts;
    if (this.provider.capabilities.atomicCommit) return undergo(firing, { code: 'STORE_FAILED', drop });
    if (firing.action === 'throw') handouts.takeBack(settlements.map(({ delivery }) => delivery));
    return undergo(firing, { code: 'DELIVERY_LOST', drop });
  }

  private forward({ sends, settlements, write, onLeft }: Commit): Promise<void> {
    const { handouts } = this.parts;
    onLeft();
    if (settlements.some(({ delivery }) => handouts.wasTakenBack(delivery)))
      throw new BeanpostError('DELIVERY_LOST', 'An injected fault took the message back. It will be delivered again.');
    return handouts.follow(settlements, write(sends, settlements));
  }
}

function targetsOf(sends: readonly Outgoing[]): string[] {
  return [...new Set(sends.map(({ to }) => to.name))];
}

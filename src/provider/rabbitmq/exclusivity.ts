import type { Spec } from '../../core/destination-spec.js';
import { exclusivityConflict } from '../in-use.js';
import { RESOURCE_LOCKED, replyCode } from './connection.js';
import { lockQueue } from './layout.js';
import type { Site } from './site.js';

/**
 * Keeps an exclusive consumer and those of other processes apart, since quorum queues ignore AMQP's own flag. The
 * exclusive one takes a lock and then looks for consumers; any other consumes and then looks for the lock.
 */
export class Exclusivity {
  private readonly lock: string;
  private readonly owner: string;
  private lockedOn: Site | undefined;

  constructor(
    private readonly spec: Spec,
    private readonly isExclusive: boolean,
  ) {
    this.lock = lockQueue(spec.name);
    this.owner = `${spec.kind} "${spec.name}"`;
  }

  /** One that is going to be refused had better not prefetch, so it looks now too. */
  async beforeConsuming(site: Site): Promise<void> {
    if (!this.isExclusive) return this.afterConsuming(site);
    if (this.lockedOn === site) return;
    await site.caller
      .call((channel) => channel.assertQueue(this.lock, { exclusive: true, durable: false }))
      .catch((error: unknown) => {
        throw replyCode(error) === RESOURCE_LOCKED ? exclusivityConflict(this.owner, true) : error;
      });
    this.lockedOn = site;
    if (!(await site.caller.hasConsumers(this.spec.name))) return;
    await this.release();
    throw exclusivityConflict(this.owner, false);
  }

  async afterConsuming(site: Site): Promise<void> {
    if (!this.isExclusive && (await site.caller.checkQueue(this.lock))) throw exclusivityConflict(this.owner, true);
  }

  /** A lock that cannot be deleted ends with its connection. */
  async release(): Promise<void> {
    const site = this.lockedOn;
    this.lockedOn = undefined;
    await site?.caller.call((channel) => channel.deleteQueue(this.lock)).catch(() => {});
  }
}

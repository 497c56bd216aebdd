import { detached } from '../core/detached.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import type { FaultPoints } from '../core/faults/fault-points.js';
import type { EncodedBody } from '../core/message.js';
import type { Decision, Environment, Provider } from '../provider/provider.js';
import { beginAtPoint, FaultyBranch } from './faulty-branch.js';
import type { Outbox, OutboxBranch, OutboxResource } from './outbox.js';
import { PostOffice } from './post-office.js';
import { type Brokers, markOfBroker } from './relay.js';
import { type Branch, hasOutbox, type Participant, type TwoPhaseResource } from './resource.js';
import { toStoredSend } from './stored-send.js';
import type { Effects, Transaction } from './transaction.js';
import { TwoPhase } from './two-phase.js';

export interface Enlistment {
  readonly resources: readonly Participant[];
  /** The provider whose commit decides. */
  readonly provider: Provider;
  readonly timeout: number;
  /** The inbox keys of the messages that the transaction handles. */
  readonly keys: readonly string[];
}

/** The ways in which the caller can commit to the broker. */
export interface BrokerSide {
  readonly provider: Provider;
  /** It has something to commit even if the transaction has sent and received nothing. */
  readonly hasWork: boolean;
  /** No caller, and no later message, waits for the broker to follow the database. */
  readonly isUnhurried?: boolean;
  commit(decision?: Decision): Promise<void>;
  /** For an outbox: what answers each inbox key. */
  readonly replies: ReadonlyMap<string, EncodedBody>;
}

/** Present when the transaction has committed in a database, and the broker is still to follow. */
export interface Relaying {
  /** Never rejects. */
  readonly relayed: Promise<unknown>;
}

const ranks = new WeakMap<Participant, number>();
let lastRank = 0;

function rankOf(resource: Participant): number {
  if (!ranks.has(resource)) ranks.set(resource, ++lastRank);
  return ranks.get(resource) as number;
}

/** Takes an app's transactions that have resources through their begin and their commit. */
export class Coordinator {
  private readonly offices = new Map<Outbox, PostOffice>();
  private readonly twoPhases = new Map<Provider, Promise<TwoPhase>>();
  private readonly openings = new Map<object, Map<object, Promise<void>>>();
  private closed = false;

  constructor(
    private readonly brokers: Brokers,
    private readonly environment: Environment,
    private readonly faults?: FaultPoints,
  ) {}

  /** Checks each resource, and recovers what a crash has left there. It is done once, or again after a failure. */
  async open(resources: readonly Participant[], provider: Provider): Promise<void> {
    if (this.closed) throw new BeanpostError('STOPPED', 'The app is stopping.');
    for (const resource of resources) {
      if (hasOutbox(resource)) await this.once(this, resource.outbox, () => this.officeOf(resource).open());
      else await this.once(provider, resource, async () => (await this.twoPhaseOn(provider)).admit(resource));
    }
  }

  /** Resolves to false, with nothing begun, if the inbox has one of the keys or the transaction has ended meanwhile. */
  async begin(transaction: Transaction, { resources, provider, timeout, keys }: Enlistment): Promise<boolean> {
    await this.open(resources, provider);
    // In one order for all, so that two transactions do not each hold the last connection that the other waits for.
    for (const [index, resource] of resources.toSorted((a, b) => rankOf(a) - rankOf(b)).entries()) {
      if (!transaction.isActive) return false;
      const begin = async (): Promise<Branch | OutboxBranch | undefined> =>
        hasOutbox(resource)
          ? resource.begin(keys, timeout)
          : resource.begin({ id: (await this.twoPhaseOn(provider)).branchId(transaction, index), timeout });
      // A borrowed transaction is begun and ended by its owner.
      const faults = hasOutbox(resource) && resource.isBorrowed ? undefined : this.faults;
      const work = await (faults ? beginAtPoint(faults, begin) : begin());
      if (!work) return false;
      transaction.join(resource, work, faults ? new FaultyBranch(work, provider, faults) : work);
    }
    return transaction.isActive;
  }

  /** Resolves once the resources have committed. If it rejects, they have rolled back, unless the code is `OUTCOME_UNKNOWN`. */
  async commit(transaction: Transaction, effects: Effects, broker: BrokerSide): Promise<Relaying | undefined> {
    const members = transaction.allMembers();
    const [first] = members;
    if (first && hasOutbox(first.resource)) {
      return this.commitThroughOutbox(transaction, first.resource, first.branch as OutboxBranch, effects, broker);
    }
    const idle = members.filter(({ isUsed }) => !isUsed);
    const votes = members.filter(({ isUsed }) => isUsed) as { resource: TwoPhaseResource; branch: Branch }[];
    await Promise.allSettled(idle.map(async ({ branch }) => branch.rollback()));
    const isAlone = votes.length === 1 && !broker.hasWork && effects.parts.length + effects.receipts.length === 0;
    if (votes.length === 0) await broker.commit();
    else if (isAlone) await votes[0]?.branch.commit();
    else if ([...effects.parts, ...effects.receipts].every(({ provider }) => provider === broker.provider)) {
      await (await this.twoPhaseOn(broker.provider)).commit(transaction, votes, (decision) => broker.commit(decision));
    } else {
      await Promise.allSettled(votes.map(async ({ branch }) => branch.rollback()));
      throw new BeanpostError(
        'UNSUPPORTED',
        'A two-phase transaction cannot span two providers. Send to a local queue and bridge from there, or use an outbox.',
      );
    }
    return undefined;
  }

  /** Whether the inbox has the key. If so, what its transaction sent has been relayed first, as far as it can be. */
  async lookUp(
    resource: OutboxResource,
    key: string,
  ): Promise<{ readonly reply: EncodedBody | undefined } | undefined> {
    const mark = await resource.outbox.lookUp(key);
    if (mark) await this.officeOf(resource).flush();
    return mark;
  }

  async close(): Promise<void> {
    this.closed = true;
    const twoPhases = [...this.twoPhases.values()].map(async (opening) => (await opening).close());
    await Promise.allSettled([...twoPhases, ...[...this.offices.values()].map((office) => office.close())]);
  }

  private async commitThroughOutbox(
    transaction: Transaction,
    resource: OutboxResource,
    branch: OutboxBranch,
    { parts, receipts }: Effects,
    { replies, isUnhurried }: BrokerSide,
  ): Promise<Relaying> {
    const office = this.officeOf(resource);
    const relays = parts.map(({ provider }) => office.relayTo(provider));
    let sends: Parameters<OutboxBranch['commit']>[0]['sends'];
    try {
      if (resource.isBorrowed && (receipts.length > 0 || transaction.hasHooks)) {
        throw new BeanpostError(
          'UNSUPPORTED',
          "Within another's transaction the outcome is not known, so it can send, but not receive or have hooks.",
        );
      }
      const brokers = await Promise.all(relays.map((relay) => relay.broker ?? relay.identify()));
      sends = parts.flatMap((part, index) => {
        part.provider.check?.(part.sends);
        return part.sends.map((outgoing) => toStoredSend(brokers[index] as string, outgoing));
      });
    } catch (error) {
      await branch.rollback().catch(() => {});
      throw error;
    }
    if (resource.isBorrowed) office.watch();
    const flush = (): Promise<unknown> =>
      Promise.all(relays.map((relay) => (isUnhurried ? relay.flushUnhurried() : relay.flush())));
    try {
      await branch.commit({ sends, replies });
    } catch (error) {
      if (hasCode(error, 'OUTCOME_UNKNOWN')) void flush();
      throw error;
    }
    transaction.trace(resource.isBorrowed ? 'written to the outbox' : 'committed in the database');
    const relayed = resource.isBorrowed ? Promise.resolve() : flush();
    return {
      relayed:
        receipts.length > 0 ? relayed.then(() => Promise.all(receipts.map((each) => each.acknowledge()))) : relayed,
    };
  }

  private officeOf({ outbox }: OutboxResource): PostOffice {
    const office = this.offices.get(outbox) ?? new PostOffice(outbox, this.brokers, this.environment, this.faults);
    this.offices.set(outbox, office);
    return office;
  }

  private twoPhaseOn(provider: Provider): Promise<TwoPhase> {
    const { decisions } = provider;
    if (!decisions) {
      throw new BeanpostError(
        'UNSUPPORTED',
        'Two-phase commit needs the built-in provider on a file: or postgres:// store that this process has opened, which keeps its decisions. Run it in such a process, or use postgres(pool) without twoPhase, whose outbox works on all.',
      );
    }
    let opening = this.twoPhases.get(provider);
    if (!opening) {
      opening = markOfBroker(provider, this.brokers).then(
        (mark) => new TwoPhase(mark, provider, decisions, this.environment, this.faults),
      );
      opening.catch(() => this.twoPhases.delete(provider));
      this.twoPhases.set(provider, opening);
    }
    return opening;
  }

  private once(place: object, thing: object, open: () => Promise<void>): Promise<void> {
    const openings = this.openings.get(place) ?? new Map<object, Promise<void>>();
    let opening = openings.get(thing);
    if (!opening) {
      opening = detached(open);
      opening.catch(() => openings.delete(thing));
      this.openings.set(place, openings.set(thing, opening));
    }
    return opening;
  }
}

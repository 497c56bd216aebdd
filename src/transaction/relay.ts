import { hash } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import { endsBy, type Timer } from '../core/clock.js';
import { type DestinationSpec, isTemporaryName } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { BeanpostError, hasCode, isLasting } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { FaultPoints } from '../core/faults/fault-points.js';
import type { Environment, Outgoing, Provider } from '../provider/provider.js';
import type { Outbox, OutboxRow, Verdicts } from './outbox.js';
import { fromRow } from './stored-send.js';

/** What the transaction layer needs to know of an app's providers. */
export interface Brokers {
  /** Those that the app depends on. */
  essential(): Provider[];
  /** Resolves once it is open, and has the subscriptions that a send must not miss. */
  ready(provider: Provider): Promise<void>;
  /** The settings that the app knows for a destination, or else the given ones. */
  settle(provider: Provider, spec: DestinationSpec): DestinationSpec;
}

/** Stands for one broker in rows and in the ids of prepared transactions. */
export async function markOfBroker(provider: Provider, brokers: Brokers): Promise<string> {
  await brokers.ready(provider);
  return hash('sha256', await provider.identify()).slice(0, 16);
}

/** How long a commit waits for its sends to be relayed. They are safe in the outbox either way. */
const FLUSH_PATIENCE = 5_000;
const PASS_LIMIT = 1_000;
/** Under load, commits gather for this long, since a pass costs nearly as much for one row as for a hundred. */
const LINGER = 10;
/** A destination that has no room for this long is left for later, so that it holds up no other. */
const ROOM_PATIENCE = 1_000;
const CONFIRM_LIMIT = 30_000;

interface Parcel {
  readonly id: string;
  readonly outgoing: Outgoing;
}

/** Takes one outbox's rows to one broker, in the order they were written. */
export class Relay {
  /** Known once the broker has been reached. */
  broker: string | undefined;
  private identifying: Promise<string> | undefined;
  private current: Promise<void> | undefined;
  private next: Promise<unknown> | undefined;
  private lingering: Promise<unknown> | undefined;
  private isPassing = false;
  private hasPassed = false;
  /** A commit came while it was failing, perhaps too late for the pass that succeeds. */
  private hasMissedFlush = false;
  private timer: Timer | undefined;
  private failures = 0;
  private readonly deferred = new Map<string, { readonly failures: number; readonly until: number }>();
  private closed = false;

  constructor(
    private readonly outbox: Outbox,
    private readonly provider: Provider,
    private readonly brokers: Brokers,
    private readonly environment: Environment,
    private readonly faults?: FaultPoints,
  ) {}

  identify(): Promise<string> {
    this.identifying ??= detached(() => markOfBroker(this.provider, this.brokers)).then(
      (mark) => {
        this.broker = mark;
        return mark;
      },
      (error: unknown) => {
        this.identifying = undefined;
        throw error;
      },
    );
    return this.identifying;
  }

  /** Resolves once the rows that are committed now have been sent, or cannot be yet. All callers share one pass. */
  flush(): Promise<unknown> {
    if (!this.closed && this.failures === 0) return this.passSoon();
    this.hasMissedFlush = true;
    return Promise.resolve();
  }

  /** As `flush`, for a caller that holds up nobody meanwhile. */
  flushUnhurried(): Promise<unknown> {
    if (!this.isPassing && !this.lingering) return this.flush();
    // This paces writes, so it is real time whatever the app's clock.
    this.lingering ??= detached(() => setTimeout(LINGER)).then(() => {
      this.lingering = undefined;
      return this.flush();
    });
    return this.lingering;
  }

  async close(): Promise<void> {
    await this.lingering;
    await this.next;
    this.closed = true;
    this.timer?.cancel();
    await this.current;
  }

  private passSoon(): Promise<unknown> {
    const { clock } = this.environment;
    this.next ??= detached(() => {
      const passing = (this.current ?? Promise.resolve()).then(() => {
        this.next = undefined;
        this.current = this.pass();
        return this.current;
      });
      return endsBy(clock, clock.elapsed() + FLUSH_PATIENCE, passing);
    });
    return this.next;
  }

  private async pass(): Promise<void> {
    const { clock, log } = this.environment;
    let hasMore = false;
    this.timer?.cancel();
    this.isPassing = true;
    this.hasMissedFlush = false;
    try {
      // What a crash or a failure has left in the outbox is recovered by the pass that follows it.
      if (this.faults && (!this.hasPassed || this.failures > 0))
        await this.faults.pass('recover', { code: 'RESOURCE_FAILED' });
      this.hasPassed = true;
      const end = clock.elapsed() + PASS_LIMIT;
      do hasMore = !this.closed && (await this.drainPage());
      while (hasMore && clock.elapsed() < end);
      this.failures = 0;
    } catch (error) {
      if (Number.isInteger(Math.log2(++this.failures)))
        log.warn({ error: describeError(error) }, 'the outbox could not be relayed; trying again');
    }
    this.isPassing = false;
    if (this.closed) return;
    const waits = [...this.deferred.values()].map(({ until }) => until - clock.elapsed());
    const wait =
      this.failures > 0
        ? backoffDelay(RECOVERY_BACKOFF, this.failures)
        : Math.min(hasMore || this.hasMissedFlush ? 0 : this.outbox.pollInterval, ...waits);
    this.timer = clock.after(wait, () => this.passSoon());
  }

  private async drainPage(): Promise<boolean> {
    const broker = await this.identify();
    const { connection, problems } = this.provider.health();
    if (connection !== 'up') throw new BeanpostError('NOT_SENT', `The broker takes no sends: ${problems[0]}.`);
    const now = this.environment.clock.elapsed();
    const skip = [...this.deferred].filter(([, { until }]) => until > now).map(([name]) => name);
    const hasMore = await (this.faults
      ? this.drainAtPoints(this.faults, broker, skip)
      : this.outbox.drain(broker, skip, (rows) => this.send(rows)));
    for (const [name, { until }] of this.deferred) if (until <= now) this.deferred.delete(name);
    return hasMore;
  }

  private async drainAtPoints(faults: FaultPoints, broker: string, skip: readonly string[]): Promise<boolean> {
    let hasSent = false;
    const hasMore = await this.outbox.drain(broker, skip, async (rows, drop) => {
      const verdicts = await this.send(rows);
      hasSent = verdicts.sent.length > 0;
      if (hasSent) await faults.pass('afterBrokerCommit', { code: 'RESOURCE_FAILED', drop });
      return verdicts;
    });
    const drop = (): void => this.provider.dropConnection?.();
    if (hasSent) await faults.pass('afterCleanUp', { code: 'OUTCOME_UNKNOWN', drop });
    return hasMore;
  }

  private async send(rows: readonly OutboxRow[]): Promise<Verdicts> {
    const verdicts: Verdicts = { sent: [], refused: [] };
    const byDestination = new Map<string, Parcel[]>();
    for (const row of rows) {
      try {
        const outgoing = fromRow(row, (spec) => this.brokers.settle(this.provider, spec));
        const parcels = byDestination.get(row.destination) ?? [];
        parcels.push({ id: row.id, outgoing });
        byDestination.set(row.destination, parcels);
      } catch (error) {
        this.setAside(row.id, row.destination, error, verdicts);
      }
    }
    const deadline = this.environment.clock.elapsed() + ROOM_PATIENCE;
    await Promise.all(
      [...byDestination].map(([name, parcels]) =>
        this.ship(parcels, deadline, verdicts).catch((error: unknown) => this.defer(name, error)),
      ),
    );
    this.environment.log.debug({ sent: verdicts.sent.length, of: rows.length }, 'outbox: relayed');
    return verdicts;
  }

  /** Halves what is refused until it has found the row at fault. Rejects at the first row that must wait. */
  private async ship(parcels: readonly Parcel[], deadline: number, verdicts: Verdicts): Promise<void> {
    const { clock } = this.environment;
    try {
      const committing = this.provider.commit(
        parcels.map(({ outgoing }) => outgoing),
        [],
        deadline,
      );
      if (!(await endsBy(clock, deadline + CONFIRM_LIMIT, committing)))
        throw new BeanpostError('OUTCOME_UNKNOWN', 'The broker did not confirm.');
      await committing;
      for (const { id } of parcels) verdicts.sent.push(id);
    } catch (error) {
      const isFull = hasCode(error, 'QUOTA_EXCEEDED');
      const [{ id, outgoing }] = parcels as [Parcel];
      const isFinal = isLasting(error) || (hasCode(error, 'UNKNOWN_DESTINATION') && isTemporaryName(outgoing.to.name));
      if (parcels.length === 1 && isFinal) return this.setAside(id, outgoing.to.name, error, verdicts);
      if (parcels.length === 1 || !(isFull || isFinal)) throw error;
      const middle = Math.ceil(parcels.length / 2);
      for (const half of [parcels.slice(0, middle), parcels.slice(middle)]) {
        await this.ship(half, isFull ? deadline : clock.elapsed() + ROOM_PATIENCE, verdicts);
      }
    }
  }

  private setAside(id: string, destination: string, cause: unknown, { refused }: Verdicts): void {
    const error = describeError(cause);
    refused.push({ id, error: error.message });
    this.environment.log.error({ row: id, destination, error }, 'an outbox row cannot be sent; it was set aside');
  }

  private defer(destination: string, cause: unknown): void {
    const { clock, log } = this.environment;
    const failures = (this.deferred.get(destination)?.failures ?? 0) + 1;
    this.deferred.set(destination, { failures, until: clock.elapsed() + backoffDelay(RECOVERY_BACKOFF, failures) });
    if (Number.isInteger(Math.log2(failures)))
      log.warn({ destination, error: describeError(cause) }, 'sends are waiting in the outbox');
  }
}

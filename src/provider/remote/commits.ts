import type { Clock, Timer } from '../../core/clock.js';
import type { DestinationSpec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import { headersCell } from '../frames/wire-message.js';
import { outlivesRestart } from '../outgoing.js';
import type { Outgoing, Settlement } from '../provider.js';
import type { Channel } from './channel.js';
import { openDelivery, type RemoteDelivery } from './delivery.js';
import { ASK, deliveryLost, errorOf, type Refusal, type Welcome } from './protocol.js';

/** How long a commit with no deadline waits for a connection. */
const PATIENCE = 10_000;
const SWEEP_EVERY = 50;

/** A class for the same reason as an envelope is. */
class Pending {
  /** The server that it was last written to. */
  writtenTo: Welcome | undefined;

  constructor(
    readonly number: number,
    readonly sends: readonly Outgoing[],
    readonly settlements: readonly Settlement[],
    readonly deadline: number | undefined,
    readonly resolve: () => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

/** The commits that have no answer yet. They are numbered, so that after a lost connection the server can say which it made. */
export class Commits {
  private readonly pending = new Map<number, Pending>();
  private lastNumber = 0;
  private lowestPending = 1;
  private line: { readonly channel: Channel; readonly server: Welcome } | undefined;
  private destination: { readonly spec: DestinationSpec; readonly text: string } | undefined;
  private cutOffSince = 0;
  private sweeper: Timer | undefined;
  private onIdle: (() => void) | undefined;

  constructor(
    private readonly clock: Clock,
    /** Why there is no connection. */
    private readonly obstacle: () => string,
  ) {}

  add(sends: readonly Outgoing[], settlements: readonly Settlement[], deadline: number | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      for (const { delivery } of settlements) openDelivery(delivery);
      for (const settlement of settlements) {
        const delivery = settlement.delivery as RemoteDelivery;
        delivery.state = 'settling';
        delivery.holder?.settling(delivery);
      }
      const commit = new Pending(++this.lastNumber, sends, settlements, deadline, resolve, reject);
      this.pending.set(commit.number, commit);
      if (this.line && !this.line.channel.hasEnded) this.write(commit, this.line.channel, this.line.server);
      else this.sweepSoon();
    });
  }

  answer(number: number, refusal: Refusal | undefined): void {
    const commit = this.pending.get(number);
    if (commit) this.end(commit, refusal && errorOf(refusal));
  }

  /** Those that the server has not made are sent again, in their order, unless their deliveries have been lost. */
  resume(channel: Channel, server: Welcome): void {
    this.line = { channel, server };
    this.destination = undefined;
    this.sweeper?.cancel();
    this.sweeper = undefined;
    const now = this.clock.elapsed();
    for (const commit of [...this.pending.values()]) {
      if (isAmong(commit.number, server.committed)) this.end(commit, undefined);
      else if (!canTell(server, commit)) this.end(commit, inDoubt(commit, 'the server has started anew'));
      else if (commit.settlements.length > 0) this.end(commit, deliveryLost());
      else if ((commit.deadline ?? Number.POSITIVE_INFINITY) > now) this.write(commit, channel, server);
      else this.end(commit, notSent('the connection came back too late'));
    }
  }

  cutOff(): void {
    this.line = undefined;
    this.cutOffSince = this.clock.elapsed();
    this.sweepSoon();
  }

  /** Resolves once every commit has its answer. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle = resolve;
      if (this.pending.size === 0) resolve();
    });
  }

  close(): void {
    this.sweeper?.cancel();
    for (const commit of this.pending.values()) this.giveUp(commit, 'the app stopped first');
  }

  private write(commit: Pending, channel: Channel, server: Welcome): void {
    const { frame } = channel;
    commit.writtenTo = server;
    for (const outgoing of commit.sends) {
      const { to, role, envelope } = outgoing;
      if (to !== this.destination?.spec) this.address(to, channel);
      const body = frame.blob(envelope.payload);
      const headers = headersCell(frame, envelope);
      channel.add([ASK.send, role, envelope.id, envelope.timestamp, body, headers, frame.json(extrasOf(outgoing))]);
    }
    for (const settlement of commit.settlements) {
      const { number } = settlement.delivery as RemoteDelivery;
      if (settlement.kind !== 'retry') channel.add([ASK[settlement.kind], number]);
      else {
        const { delay, attempts, firstError } = settlement;
        channel.add([ASK.retry, number, frame.json({ delay, attempts, firstError })]);
      }
    }
    const patience = commit.deadline === undefined ? null : Math.floor(commit.deadline - this.clock.elapsed());
    channel.add([ASK.commit, commit.number, patience, this.lowestPending]);
  }

  private address(spec: DestinationSpec, channel: Channel): void {
    const text = JSON.stringify(spec);
    if (text !== this.destination?.text) channel.add([ASK.to, channel.frame.blob(text)]);
    this.destination = { spec, text };
  }

  private end(commit: Pending, error: Error | undefined): void {
    const { pending } = this;
    pending.delete(commit.number);
    while (this.lowestPending <= this.lastNumber && !pending.has(this.lowestPending)) this.lowestPending++;
    for (const settlement of commit.settlements) {
      const delivery = settlement.delivery as RemoteDelivery;
      delivery.state = error ? 'open' : 'ended';
      if (error) delivery.holder?.reopened(delivery);
      else delivery.holder?.settled(delivery, isBackAtOnce(settlement));
    }
    if (error) commit.reject(error);
    else commit.resolve();
    if (pending.size === 0) this.onIdle?.();
  }

  private sweepSoon(): void {
    if (this.pending.size === 0) return;
    this.sweeper ??= this.clock.after(SWEEP_EVERY, () => {
      const now = this.clock.elapsed();
      this.sweeper = undefined;
      for (const commit of this.pending.values())
        if ((commit.deadline ?? this.cutOffSince + PATIENCE) <= now) this.giveUp(commit, `there is ${this.obstacle()}`);
      this.sweepSoon();
    });
  }

  private giveUp(commit: Pending, why: string): void {
    this.end(commit, commit.writtenTo ? inDoubt(commit, why) : notSent(why));
  }
}

function extrasOf({ replyTo, due, deduplicate, key, except }: Outgoing): Partial<Outgoing> | undefined {
  return deduplicate || (replyTo ?? due ?? except) !== undefined
    ? { replyTo, due, deduplicate, key, except }
    : undefined;
}

function isBackAtOnce(settlement: Settlement): boolean {
  return settlement.kind === 'release' || (settlement.kind === 'retry' && settlement.delay === 0);
}

function isAmong(number: number, runs: readonly number[]): boolean {
  for (let at = 0; at < runs.length; at += 2)
    if (number >= (runs[at] as number) && number <= (runs[at + 1] as number)) return true;
  return false;
}

/** After a restart, a server knows only of the commits that stored something. */
function canTell(server: Welcome, { writtenTo, sends, settlements }: Pending): boolean {
  if (!writtenTo || writtenTo.run === server.run) return true;
  const isSameStore = server.durable && server.identity === writtenTo.identity;
  return isSameStore && (settlements.length > 0 || sends.some(outlivesRestart));
}

function notSent(why: string): BeanpostError {
  return new BeanpostError('NOT_SENT', `Not sent: ${why}. It is safe to send again.`);
}

function inDoubt({ settlements }: Pending, why: string): BeanpostError {
  const message = `The server's answer was lost and ${why}, so the commit may have been made. Send with an "id" to make repeating it safe.`;
  return new BeanpostError('OUTCOME_UNKNOWN', message, { cause: settlements.length > 0 ? deliveryLost() : undefined });
}

import { EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import type { Logger } from 'pino';
import type { WebSocket } from 'ws';
import type { ConnectionStatus } from '../../admin/connections.js';
import { type Clock, endsBy } from '../../core/clock.js';
import { displayName } from '../../core/destination-spec.js';
import { BeanpostError, hasCode } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { FrameReader, MalformedFrame } from '../../provider/frames/frame.js';
import type { Logbook, Logbooks, Provider } from '../../provider/provider.js';
import { Channel, CLOSE_CODE } from '../../provider/remote/channel.js';
import { ASK, type PauseList, type Refusal, refusalOf, TELL, type Welcome } from '../../provider/remote/protocol.js';
import type { User } from '../access.js';
import type { BrokerSettings } from '../http-options.js';
import { Desk } from './desk.js';
import { type Draft, Drafter, HEAVIEST } from './draft.js';
import type { Feed } from './feed.js';
import { Guard } from './guard.js';
import { Holdings } from './holdings.js';
import { checkParameters, isCall } from './requests.js';
import type { Sharer, Shares } from './shares.js';
import type { Temporaries } from './temporaries.js';

/** Above this weight of unanswered commits and calls, a client is not read from. */
const MOST_UNANSWERED = 64 * 1024 * 1024;
const LARGE_DRAFT = 4 * 1024 * 1024;
const CALL_WEIGHT = 16 * 1024;
/** How long a connection that the server ends may wait for the answers to its commits. */
const LAST_ANSWERS = 1_000;

/** What all of a server's connections share. */
export interface Venue {
  readonly provider: Provider;
  readonly logbooks: Logbooks;
  readonly temporaries: Temporaries;
  readonly shares: Shares;
  readonly settings: BrokerSettings;
  readonly clock: Clock;
  readonly run: string;
}

export interface Visitor {
  readonly clientId: string;
  /** The same on each connection of one client, and known to no other. */
  readonly key: string;
  readonly user: User;
}

/** The server's end of one connection. */
export class Peer implements Sharer {
  readonly channel: Channel;
  /** Resolves to the reason, once the connection has ended and its messages are back. */
  readonly gone: Promise<string>;
  /** It has said that it will not be back. */
  hasLeft = false;
  private readonly guard: Guard;
  private readonly holdings: Holdings;
  private readonly drafter: Drafter;
  private readonly desk: Desk;
  private readonly stalled = new Set<Feed>();
  private readonly events = new EventEmitter<{ answered: []; drained: [] }>();
  private readonly counts = { sent: 0, acknowledged: 0 };
  private readonly since: number;
  private readonly address: string;
  private logbook: Logbook | undefined;
  private forgottenBelow = 0;
  private unanswered = 0;
  /** The part of that which may be waiting for room. */
  private waiting = 0;
  private isEnding = false;
  private hasBeenRefused = false;
  private owesPauses = false;

  constructor(
    socket: WebSocket,
    transport: Socket,
    readonly visitor: Visitor,
    private readonly venue: Venue,
    private readonly log: Logger,
  ) {
    const { provider, temporaries, shares, settings, clock } = venue;
    const { key: client, user } = visitor;
    const channel = new Channel(socket, transport, clock, {
      receive: (bytes) => this.receive(bytes),
      drained: () => this.drained(),
    });
    const guard = new Guard(user.rights, (name) => temporaries.owns(client, name));
    const holdings = new Holdings(channel, settings.maxUnacknowledged, () => shares.isExceededBy(this));
    const caughtUp = async (): Promise<void> => {
      if (channel.isBackedUp && !channel.hasEnded) await once(this.events, 'drained');
    };
    const leave = (): Promise<void> => this.leave();
    this.channel = channel;
    this.guard = guard;
    this.holdings = holdings;
    this.drafter = new Drafter(guard, holdings, settings.maxBodySize);
    this.desk = new Desk({
      provider,
      channel,
      holdings,
      stalled: this.stalled,
      client,
      guard,
      temporaries,
      caughtUp,
      leave,
    });
    this.since = clock.now();
    this.address = `${transport.remoteAddress}:${transport.remotePort}`;
    this.gone = channel.ended.then((reason) => {
      this.events.emit('drained');
      return this.vacate().then(() => reason);
    });
    void this.gone.then(() => this.answered()).then(shares.add(this));
    channel.startBeating(settings.heartbeat);
  }

  get memory(): number {
    return this.drafter.weight + this.unanswered + this.holdings.bytes;
  }

  status(): ConnectionStatus {
    const { visitor, address, since, counts } = this;
    const names = [...this.desk.feeds.values()].map(({ source: { name } }) => displayName({ kind: 'queue', name }));
    const consumes = [...new Set(names)];
    const unacknowledged = this.holdings.size;
    return { clientId: visitor.clientId, user: visitor.user.name, address, since, consumes, unacknowledged, ...counts };
  }

  /** `before` resolves once the client's last connection is gone. */
  async welcome(before: Promise<unknown> | undefined): Promise<void> {
    const { provider, logbooks, settings, run } = this.venue;
    await before;
    const identity = await provider.identify();
    // Opening the logbook would shut out a connection that has replaced this one.
    if (this.channel.hasEnded) return;
    const logbook = await logbooks.open(this.visitor.key);
    void this.channel.ended.then(() => logbook.close());
    this.logbook = logbook;
    const { heartbeat, maxBodySize } = settings;
    const { durable } = provider.capabilities;
    const committed = logbook.runs;
    const welcome: Welcome = { identity, durable, run, committed, pauses: this.pauses(), heartbeat, maxBodySize };
    this.channel.add([TELL.welcome, this.channel.frame.json(welcome)]);
  }

  /** One that is not reading is told only how they stand once it does. */
  tellPauses(): void {
    this.owesPauses = this.channel.isBackedUp;
    if (this.logbook && !this.owesPauses) this.channel.add([TELL.pauses, this.channel.frame.json(this.pauses())]);
  }

  /** For an end that is not the client's fault. It is first told what became of its commits. */
  async dismiss(reason: string): Promise<void> {
    const { clock } = this.venue;
    this.isEnding = true;
    await endsBy(clock, clock.elapsed() + LAST_ANSWERS, this.answered());
    this.channel.close(reason, CLOSE_CODE.goingAway);
    await this.gone;
  }

  private pauses(): PauseList {
    return [...this.venue.provider.pauses.table].filter(([name]) => this.guard.lists(name));
  }

  private receive(bytes: Buffer): void {
    if (this.isEnding || this.hasLeft) return;
    const frame = new FrameReader(bytes);
    for (let kind = frame.next(); kind !== undefined; kind = frame.next()) {
      if (!this.logbook) throw new MalformedFrame('it came before the welcome');
      this.read(kind, frame, this.logbook);
    }
    // A commit that is not complete cannot be waited out, since its own frames are what would be held back.
    if (this.drafter.weight > LARGE_DRAFT && this.venue.shares.isExceededBy(this))
      this.drafter.refuse(
        new BeanpostError(
          'NOT_SENT',
          'Not sent: the server has no memory for so large a commit now. Commit in parts, or later.',
        ),
      );
    this.pace();
  }

  private read(kind: number, frame: FrameReader, logbook: Logbook): void {
    const { drafter, desk } = this;
    if (kind === ASK.commit) this.commit(frame, logbook);
    else if (kind === ASK.send) drafter.send(frame);
    else if (kind === ASK.acknowledge) drafter.settle('acknowledge', frame);
    else if (kind === ASK.to) drafter.address(frame);
    else if (kind === ASK.release) drafter.settle('release', frame);
    else if (kind === ASK.retry) drafter.settle('retry', frame);
    else if (kind === ASK.call) void this.call(frame.count(), frame.text(), frame.json());
    else if (kind === ASK.credit || kind === ASK.recall) {
      const feed = desk.feeds.get(frame.count());
      const count = frame.count();
      if (kind === ASK.credit) feed?.grant(count);
      else feed?.recall(count);
    } else throw new MalformedFrame('an item is of no known kind');
  }

  private commit(frame: FrameReader, logbook: Logbook): void {
    const number = frame.count();
    const deadline = frame.isAbsent() ? undefined : this.venue.clock.elapsed() + frame.number();
    const lowestPending = frame.count();
    const draft = this.drafter.finish();
    const { sends, settlements } = draft;
    if (lowestPending > this.forgottenBelow) logbook.forgetBelow(lowestPending);
    this.forgottenBelow = lowestPending;
    this.unanswered += draft.weight;
    if (draft.mayWait) this.waiting += draft.weight;
    if (draft.fault) {
      this.answerCommit(number, draft, this.refusalOf(draft.fault));
      return;
    }
    logbook.commit(number, sends, settlements, deadline).then(
      () => this.answerCommit(number, draft, undefined),
      (error: unknown) => this.answerCommit(number, draft, this.refusalOf(error)),
    );
  }

  private answerCommit(number: number, draft: Draft, refusal: Refusal | undefined): void {
    this.channel.add([TELL.committed, number, this.channel.frame.json(refusal)]);
    if (!refusal) {
      this.counts.sent += draft.sends.length;
      for (const { kind } of draft.settlements) if (kind === 'acknowledge') this.counts.acknowledged++;
      for (const each of draft.settled) this.holdings.delete(each);
    }
    if (draft.mayWait) this.waiting -= draft.weight;
    this.noteAnswered(draft.weight);
  }

  private async call(number: number, name: string, given: unknown): Promise<void> {
    const { frame } = this.channel;
    this.unanswered += CALL_WEIGHT;
    try {
      if (!isCall(name)) throw new MalformedFrame('there is no such call');
      const answer = this.desk[name] as (...parameters: unknown[]) => Promise<unknown>;
      const result = await answer.call(this.desk, ...checkParameters(name, given), number);
      this.channel.add([TELL.answer, number, frame.json(result), null]);
    } catch (error) {
      this.channel.add([TELL.answer, number, null, frame.json(this.refusalOf(error))]);
    }
    this.noteAnswered(CALL_WEIGHT);
    if (name === 'leave') this.channel.close('it has left', CLOSE_CODE.normal);
  }

  /** Only a connection's first refusal of access is logged, so that no client can flood the log. */
  private refusalOf(error: unknown): Refusal {
    const refusal = refusalOf(error);
    if (!this.hasBeenRefused && hasCode(error, 'ACCESS_REFUSED')) {
      this.hasBeenRefused = true;
      this.log.warn({ reason: refusal.message }, 'a client was refused access');
    }
    return refusal;
  }

  private noteAnswered(weight: number): void {
    this.unanswered -= weight;
    if (this.unanswered === 0) this.events.emit('answered');
    if (this.stalled.size > 0) this.resumeFeeds();
    this.pace();
  }

  private drained(): void {
    this.events.emit('drained');
    if (this.owesPauses) this.tellPauses();
    this.resumeFeeds();
    this.pace();
  }

  /** Each that stalls again goes to the back, so that they take turns. */
  private resumeFeeds(): void {
    if (this.channel.isBackedUp) return;
    for (const feed of [...this.stalled]) {
      this.stalled.delete(feed);
      feed.pump();
    }
  }

  /** A client's own acknowledgements may be what makes room for its sends, so those must not keep it from being read. */
  private pace(): void {
    const excused = this.desk.feeds.size > 0 ? Math.min(this.waiting, HEAVIEST) : 0;
    const awaited = this.unanswered - excused;
    const isAhead = awaited >= MOST_UNANSWERED || (awaited > 0 && this.venue.shares.isExceededBy(this));
    this.channel.setReading(!isAhead && !this.channel.isBackedUp);
  }

  private async answered(): Promise<void> {
    if (this.unanswered > 0) await once(this.events, 'answered');
  }

  private async leave(): Promise<void> {
    this.hasLeft = true;
    await this.desk.closeFeeds(false);
    this.logbook?.discard();
    await this.venue.temporaries.end(this.visitor.key);
  }

  private async vacate(): Promise<void> {
    await this.desk.closeFeeds(this.isEnding);
    // Not awaited, since a commit that holds withdrawn messages may wait for room.
    this.answered()
      .then(() => this.desk.releaseWithdrawn())
      .catch((error: unknown) =>
        this.log.error({ error: describeError(error) }, 'withdrawn messages stay out until the next start'),
      );
  }
}

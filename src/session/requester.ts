import { addAbortListener } from 'node:events';
import type { Timer } from '../core/clock.js';
import { formatDuration } from '../core/duration.js';
import { BeanpostError, BusinessError } from '../core/errors.js';
import type { Failure } from '../core/failure.js';
import { timedId } from '../core/ids.js';
import { listOf } from '../core/lists.js';
import type { Envelope } from '../core/message.js';
import type { Environment, Outgoing } from '../provider/provider.js';
import type { Selector } from '../selector/selector.js';
import type { Scope } from '../transaction/scope.js';
import { composeSend, type SendDefinition, weightOf } from './compose.js';
import type { Link } from './link.js';
import { ReplyQueue } from './reply-queue.js';
import type { CheckedGatherOptions } from './send-options.js';
import type { Tracer } from './tracer.js';

/** What a topic's subscribers answered, in the order the answers came. */
export interface Gathered<Reply> {
  readonly replies: Reply[];
  /** One for each subscriber that failed for good, as `request` would have thrown it. */
  readonly failures: Error[];
}

/** A call that waits for replies. */
export interface PendingRequest {
  readonly destination: SendDefinition;
  /** The work that made it, if that was still running. */
  readonly scope: Scope | undefined;
}

class Call implements PendingRequest {
  /** For a topic. */
  answers: Gathered<unknown> | undefined;
  /** A reply that a broker repeats keeps its id, and is counted once. */
  seen: Set<string> | undefined;
  stopListening: (() => void) | undefined;

  constructor(
    readonly destination: SendDefinition,
    readonly scope: Scope | undefined,
    readonly correlationId: string,
    readonly options: CheckedGatherOptions,
    readonly timer: Timer,
    readonly resolve: (result: unknown) => void,
    readonly reject: (error: unknown) => void,
  ) {
    if (destination.kind === 'topic') this.answers = { replies: [], failures: [] };
  }
}

/** Matches replies to the calls that await them. A request to a topic gathers the replies of its subscribers. */
export class Requester {
  /** Replies that came after their caller had stopped waiting. */
  lateReplies = 0;
  /** Told of each request that running work makes. */
  onScopedRequest: (() => void) | undefined;
  private readonly calls = new Map<string, Call>();
  private readonly replyQueues = new Map<Link, ReplyQueue>();

  constructor(
    private readonly environment: Environment,
    private readonly tracer: Tracer | undefined,
  ) {}

  get pending(): number {
    return this.calls.size;
  }

  get all(): Iterable<PendingRequest> {
    return this.calls.values();
  }

  /** Throws, rather than rejects, on bad input. */
  call(
    link: Link,
    destination: SendDefinition,
    input: unknown,
    options: CheckedGatherOptions,
    scope?: Scope,
  ): Promise<unknown> {
    const { clock } = this.environment;
    const { signal, timeout } = options;
    signal?.throwIfAborted();
    const body = destination.body.encode(input, true);
    const replyQueue = this.replyQueueOn(link);
    const now = clock.now();
    const correlationId = timedId(now);
    const { id = correlationId, properties, type, priority, persistent, unitOfOrder } = options;
    const headers = { properties, type, priority, persistent, unitOfOrder, correlationId, timeToLive: timeout };
    const outgoing = composeSend(destination, body, headers, id, now, replyQueue.name);
    const call = (request: Outgoing): Promise<unknown> =>
      this.ask(link, request, weightOf(body, request), { destination, scope }, options);
    return this.tracer ? this.tracer.send(outgoing, false, call) : call(outgoing);
  }

  /** Sends a request, and waits for its answers. */
  private ask(
    link: Link,
    outgoing: Outgoing,
    weight: number,
    { destination, scope }: PendingRequest,
    options: CheckedGatherOptions,
  ): Promise<unknown> {
    const { clock } = this.environment;
    const { signal, timeout } = options;
    const correlationId = outgoing.envelope.correlationId as string;
    const replyQueue = this.replyQueueOn(link);
    return new Promise((resolve, reject) => {
      const timer = clock.after(timeout, () => this.timeOut(call));
      const call: Call = new Call(destination, scope, correlationId, options, timer, resolve, reject);
      this.calls.set(correlationId, call);
      if (signal) {
        const listener = addAbortListener(signal, () => this.fail(call, signal.reason));
        call.stopListening = () => listener[Symbol.dispose]();
      }
      const sends = listOf(outgoing);
      const send = (): unknown => this.calls.has(correlationId) && link.poolFor(sends).commit(sends, weight, undefined);
      const sending = replyQueue.isOpen ? (send() as Promise<unknown>) : replyQueue.open().then(send);
      sending.catch((error: unknown) => this.fail(call, error));
      if (scope) this.onScopedRequest?.();
    });
  }

  /** Whether running work awaits the reply to this request. */
  private isAwaited({ correlationId = '' }: Envelope): boolean {
    return this.calls.get(correlationId)?.scope !== undefined;
  }

  /** Picks out the requests that running work awaits. A broker in another process goes by the text, and finds all of this app's. */
  selectorOn(link: Link, own: Selector | undefined): Selector {
    return {
      text: `JMSReplyTo = '${this.replyQueueOn(link).name}'${own ? ` AND (${own.text})` : ''}`,
      matches: (envelope) => this.isAwaited(envelope) && own?.matches(envelope) !== false,
    };
  }

  some(matches: (request: PendingRequest) => boolean): boolean {
    for (const call of this.calls.values()) if (matches(call)) return true;
    return false;
  }

  rejectAll(error: Error, matches: (request: PendingRequest) => boolean): void {
    for (const call of this.calls.values()) if (matches(call)) this.fail(call, error);
  }

  private replyQueueOn(link: Link): ReplyQueue {
    let replyQueue = this.replyQueues.get(link);
    if (!replyQueue) {
      replyQueue = new ReplyQueue(link, this.environment, (reply) => this.answer(reply));
      this.replyQueues.set(link, replyQueue);
    }
    return replyQueue;
  }

  private answer(reply: Envelope): void {
    const call = this.calls.get(reply.correlationId ?? '');
    if (!call) {
      this.lateReplies++;
      return;
    }
    if (call.answers) this.collect(call, call.answers, reply);
    else {
      try {
        this.succeed(call, bodyOf(call, reply));
      } catch (error) {
        this.fail(call, error);
      }
    }
  }

  private collect(call: Call, answers: Gathered<unknown>, reply: Envelope): void {
    call.seen ??= new Set();
    if (call.seen.has(reply.id)) return;
    call.seen.add(reply.id);
    try {
      answers.replies.push(bodyOf(call, reply));
    } catch (error) {
      answers.failures.push(error as Error);
    }
    if (call.seen.size === call.options.count) this.succeed(call, answers);
  }

  private timeOut(call: Call): void {
    const { destination, options } = call;
    if (destination.kind === 'topic') {
      this.succeed(call, call.answers);
      return;
    }
    const message = `${destination.label}: no reply came in ${formatDuration(options.timeout)}. Check that a bean consumes it, or raise "timeout".`;
    this.fail(call, new BeanpostError('REQUEST_TIMEOUT', message));
  }

  private succeed(call: Call, result: unknown): void {
    this.end(call);
    call.resolve(result);
  }

  private fail(call: Call, error: unknown): void {
    this.end(call);
    call.reject(error);
  }

  private end(call: Call): void {
    this.calls.delete(call.correlationId);
    call.timer.cancel();
    call.stopListening?.();
  }
}

function bodyOf({ destination }: Call, reply: Envelope): unknown {
  if (reply.failure) throw errorOf(reply.failure);
  return destination.reply.decode(reply);
}

function errorOf({ reason, origin, attempts, error }: Failure): Error {
  if (reason === 'business' || reason === 'invalid') return new BusinessError(error.message, { code: error.code });
  const tries = attempts === 1 ? '1 attempt' : `${attempts} attempts`;
  return new BeanpostError('REQUEST_FAILED', `The request to "${origin}" failed after ${tries}: ${error.message}`, {
    cause: error,
  });
}

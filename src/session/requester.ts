import { addAbortListener } from 'node:events';
import type { Timer } from '../core/clock.js';
import type { DestinationDefinition } from '../core/destination.js';
import { temporaryName } from '../core/destination-spec.js';
import { formatDuration } from '../core/duration.js';
import { BeanpostError, BusinessError } from '../core/errors.js';
import { describeError, type Failure } from '../core/failure.js';
import { randomId } from '../core/ids.js';
import type { Envelope } from '../core/message.js';
import type { Consumer, Environment, Provider, Settlement } from '../provider/provider.js';
import type { Scope } from '../transaction/scope.js';
import { composeSend, weightOf } from './compose.js';
import type { ProducerPool } from './producer-pool.js';
import type { CheckedGatherOptions } from './send-options.js';

/** What a topic's subscribers answered, in the order the answers came. */
export interface Gathered<Reply> {
  readonly replies: Reply[];
  /** One for each subscriber that failed for good, as `request` would have thrown it. */
  readonly failures: Error[];
}

/** A call that waits for replies. */
export interface PendingRequest {
  readonly destination: DestinationDefinition;
  /** The work that made it, if that was still running. */
  readonly scope: Scope | undefined;
}

interface Call extends PendingRequest {
  readonly correlationId: string;
  readonly options: CheckedGatherOptions;
  readonly answers: Gathered<unknown>;
  readonly timer: Timer;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
  stopListening: (() => void) | undefined;
}

/** Request/reply over one temporary queue per app. A request to a topic gathers the replies of its subscribers. */
export class Requester {
  /** Replies that came after their caller had stopped waiting. */
  lateReplies = 0;
  /** Told of each request that running work makes. */
  onScopedRequest: (() => void) | undefined;
  private readonly calls = new Map<string, Call>();
  private readonly replyQueue = temporaryName();
  private opening: Promise<void> | undefined;
  private consumer: Consumer | undefined;

  constructor(
    private readonly provider: Provider,
    private readonly pool: ProducerPool,
    private readonly environment: Environment,
  ) {}

  get pending(): number {
    return this.calls.size;
  }

  /** Throws, rather than rejects, on bad input. */
  call(
    destination: DestinationDefinition,
    input: unknown,
    options: CheckedGatherOptions,
    scope?: Scope,
  ): Promise<unknown> {
    const { clock } = this.environment;
    const { signal, timeout } = options;
    signal?.throwIfAborted();
    const body = destination.body.encode(input);
    const correlationId = randomId();
    const { id = correlationId, properties, type, priority, persistent, unitOfOrder } = options;
    const headers = { properties, type, priority, persistent, unitOfOrder, correlationId, timeToLive: timeout };
    const outgoing = composeSend(destination, body, headers, id, clock.now(), this.replyQueue);
    return new Promise((resolve, reject) => {
      const timer = clock.after(timeout, () => this.timeOut(call));
      const answers = { replies: [], failures: [] };
      const call: Call = {
        destination,
        scope,
        correlationId,
        options,
        answers,
        timer,
        resolve,
        reject,
        stopListening: undefined,
      };
      this.calls.set(correlationId, call);
      if (signal) {
        const listener = addAbortListener(signal, () => this.fail(call, signal.reason));
        call.stopListening = () => listener[Symbol.dispose]();
      }
      const send = (): unknown =>
        this.calls.has(correlationId) && this.pool.commit([outgoing], weightOf(body), undefined);
      const sending = this.consumer ? (send() as Promise<unknown>) : this.open().then(send);
      sending.catch((error: unknown) => this.fail(call, error));
      if (scope) this.onScopedRequest?.();
    });
  }

  some(matches: (request: PendingRequest) => boolean): boolean {
    for (const call of this.calls.values()) if (matches(call)) return true;
    return false;
  }

  rejectAll(error: Error, matches: (request: PendingRequest) => boolean): void {
    for (const call of this.calls.values()) if (matches(call)) this.fail(call, error);
  }

  private open(): Promise<void> {
    this.opening ??= (async () => {
      await this.provider.declare([{ kind: 'queue', name: this.replyQueue }]);
      this.consumer = await this.provider.consume({ name: this.replyQueue }, () => this.receive());
      this.receive();
    })().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    });
    return this.opening;
  }

  private receive(): void {
    const settlements: Settlement[] = [];
    for (let delivery = this.consumer?.next(); delivery; delivery = this.consumer?.next()) {
      settlements.push({ kind: 'acknowledge', delivery });
      this.answer(delivery.envelope);
    }
    if (settlements.length > 0) this.acknowledge(settlements);
  }

  private acknowledge(settlements: Settlement[]): void {
    this.provider.commit([], settlements).catch((error: unknown) => {
      this.environment.log.debug({ error: describeError(error) }, 'replies were not acknowledged');
    });
  }

  private answer(reply: Envelope): void {
    const call = this.calls.get(reply.correlationId ?? '');
    if (!call) {
      this.lateReplies++;
      return;
    }
    const { destination, answers, options } = call;
    try {
      if (reply.failure) throw errorOf(reply.failure);
      answers.replies.push(destination.reply.decode(reply));
    } catch (error) {
      answers.failures.push(error as Error);
    }
    if (destination.kind === 'topic') {
      if (answers.replies.length + answers.failures.length === options.count) this.succeed(call, answers);
    } else if (answers.failures.length > 0) this.fail(call, answers.failures[0]);
    else this.succeed(call, answers.replies[0]);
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

function errorOf({ reason, origin, attempts, error }: Failure): Error {
  if (reason === 'business' || reason === 'invalid') return new BusinessError(error.message, { code: error.code });
  const tries = attempts === 1 ? '1 attempt' : `${attempts} attempts`;
  return new BeanpostError('REQUEST_FAILED', `The request to "${origin}" failed after ${tries}: ${error.message}`, {
    cause: error,
  });
}

import type { Spec } from '../../core/destination-spec.js';
import { BeanpostError, type ErrorCode } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { type Payload, payloadSize } from '../../core/message.js';
import type { Pause, PauseChange } from '../pauses.js';
import type { Range, Stats, Storage, View } from '../provider.js';

/* What a client and a server say to each other. frame.ts has the frames that carry it. */

/** The WebSocket subprotocol. A server refuses a client that offers another. */
export const PROTOCOL = 'beanpost.1';
export const BROKER_PATH = '/broker';
/** Percent-encoded. The name that operators see. */
export const CLIENT_ID_HEADER = 'beanpost-client-id';
/** Random, and the same each time that one client connects. */
export const INSTANCE_HEADER = 'beanpost-instance';
/** The most deliveries that one consumer may ask for ahead. */
export const MOST_CREDIT = 65_536;
/** In one call. */
export const MOST_DECLARED = 64;
/** The most bytes that one unit of a string takes in UTF-8. */
const WIDEST_CHARACTER = 3;

/** The kinds of item in a client's frames, each with its cells. Calls and consumers share one series of numbers. */
export const ASK = {
  /** A destination's JSON, for the sends that follow. */
  to: 1,
  /** Role, a message's four cells, and the JSON of its other fields. It waits for the next `commit`. */
  send: 2,
  /** Delivery. This and the next two also wait for the next `commit`. */
  acknowledge: 3,
  release: 4,
  /** Delivery, and the JSON of the rest. */
  retry: 5,
  /** Its number, the milliseconds that it may wait for room, and the lowest number that has no answer. */
  commit: 6,
  /** Consumer, and how many more deliveries it wants. */
  credit: 7,
  /** Consumer, and the last delivery that it has taken. The later ones go back, and its credit ends. */
  recall: 8,
  /** Its number, its name, and the JSON of its arguments. */
  call: 9,
} as const;

/** The same for a server's frames. */
export const TELL = {
  /** The JSON of a `Welcome`. A client sends nothing before it. */
  welcome: 1,
  /** Consumer or call, delivery, attempts, delivery count, whether interrupted, due, cursor, and a message's four cells. */
  delivery: 2,
  /** Consumer. The deliveries before this were called back. */
  recalled: 3,
  /** Commit, and the JSON of a `Refusal` if it failed. */
  committed: 4,
  /** Call, the JSON of its result, and that of a `Refusal`. */
  answer: 5,
  /** The JSON of all pauses. */
  pauses: 6,
} as const;

export type PauseList = [name: string, pauses: readonly Pause[]][];

export interface Welcome {
  readonly identity: string;
  readonly durable: boolean;
  /** Differs each time that the server starts. */
  readonly run: string;
  /** As `Logbook.runs`. */
  readonly committed: readonly number[];
  readonly pauses: PauseList;
  readonly heartbeat: number;
  readonly maxBodySize: number;
}

/** Each is safe to repeat on a new connection. A page's deliveries come ahead of its answer, which is its cursor. */
export interface Calls {
  declare(specs: readonly Spec[]): undefined;
  remove(name: string, discard: boolean, onlySubscription: boolean): undefined;
  consume(
    consumer: number,
    source: { name: string; selector?: string | undefined; exclusive: boolean; parksIn?: string | undefined },
  ): undefined;
  isExpecting(consumer: number): boolean;
  close(consumer: number): undefined;
  recordAttempts(delivery: number, attempts: number): undefined;
  pause(change: PauseChange): undefined;
  list(): string[];
  stats(name: string): Stats | undefined;
  oldest(name: string): number | undefined;
  storage(): Storage | undefined;
  browse(name: string, range: Range, view: Pick<View, 'snapshot'>): string | undefined;
  withdraw(name: string, range: Range): string | undefined;
  /** Ends what the client has left, at once. */
  leave(): undefined;
}

export interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}

export function refusalOf(error: unknown): Refusal {
  if (error instanceof BeanpostError) return { code: error.code, message: error.message };
  return { code: 'STORE_FAILED', message: `The server failed: ${describeError(error).message}` };
}

export function errorOf({ code, message }: Refusal): BeanpostError {
  return new BeanpostError(code, message);
}

export function deliveryLost(): BeanpostError {
  return new BeanpostError(
    'DELIVERY_LOST',
    'The message was already settled, or its consumer or connection has ended.',
  );
}

export function checkBodySize(payload: Payload, maxBodySize: number): void {
  const size = payload.length * WIDEST_CHARACTER > maxBodySize ? payloadSize(payload) : 0;
  if (size <= maxBodySize) return;
  const message = `A body of ${size} bytes is over the server's limit of ${maxBodySize}. Raise its "http.broker.maxBodySize".`;
  throw new BeanpostError('MESSAGE_TOO_LARGE', message);
}

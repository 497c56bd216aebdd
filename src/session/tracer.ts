import type { Spec } from '../core/destination-spec.js';
import type { Message } from '../core/message.js';
import type { Outgoing } from '../provider/provider.js';

/** Present only while tracing is on. */
export interface Tracer {
  /** `send` is given the message with its trace context. `isHeld` says that it waits for a transaction. */
  send<T>(outgoing: Outgoing, isHeld: boolean, send: (outgoing: Outgoing) => Promise<T>): Promise<T>;
  /** Runs a handler or a listener. `signal` ends the span of one that may never return. */
  process(source: Spec, messages: readonly Message[], run: () => unknown, signal?: AbortSignal): Promise<unknown>;
  /** For a message that the user's code has asked for. */
  received(source: Spec, message: Message): void;
}

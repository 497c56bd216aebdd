import { bytesOf, decodeLeniently } from '../core/body/body-format.js';
import type { DestinationDefinition } from '../core/destination.js';
import { type Message, payloadSize } from '../core/message.js';
import { toMessage } from '../core/to-message.js';
import type { Delivery } from '../provider/provider.js';

/** A waiting message. Its `body` is decoded as well as it can be, and is not validated. */
export interface BrowsedMessage extends Message {
  /** The body exactly as it was encoded, before any compression. */
  readonly bytes: Buffer;
  /** Of the body as it is stored. */
  readonly size: number;
  readonly attempts: number;
  /** When its delay, or its wait for a retry, ends or ended. */
  readonly due: number | undefined;
  /** Given as `at` beside its `id`, this spares an operation the search for it. */
  readonly at: string | undefined;
}

const SMALL_BODY = 64 * 1024;

/** A large body, or a compressed one, which could be a thousand times its stored size, is decoded only when it is read. */
export function browsed(delivery: Delivery, definition: DestinationDefinition | undefined): BrowsedMessage {
  const { envelope, deliveryCount, attempts, due, cursor } = delivery;
  const message = {
    ...toMessage(envelope, undefined, deliveryCount),
    size: payloadSize(envelope.payload),
    attempts,
    due,
    at: cursor,
    get body(): unknown {
      return definition ? definition.body.peek(envelope) : decodeLeniently(envelope);
    },
    get bytes(): Buffer {
      return bytesOf(envelope, definition?.body.settings.maxSize);
    },
  };
  return envelope.compression || message.parts || message.size > SMALL_BODY ? message : { ...message };
}

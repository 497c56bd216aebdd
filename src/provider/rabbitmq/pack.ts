import type { Message } from 'amqplib';
import { randomId } from '../../core/ids.js';
import { DEFAULT_PRIORITY, type Envelope } from '../../core/message.js';
import { checkEnvelope } from '../frames/checks.js';
import { FrameReader, FrameWriter } from '../frames/frame.js';
import { headersCell } from '../frames/wire-message.js';
import type { Outgoing } from '../provider.js';
import type { Publication } from './routes.js';

/* A pack is one AMQP message whose body is a frame, with an item for each message. docs/rabbitmq.md has its limits. */

const PACK_TYPE = 'application/vnd.beanpost.pack';
/** Users cannot set it, so no body of theirs is taken for a pack. Its value is the format's version. */
const PACK_HEADER = 'beanpost-pack';
const HEADERS = { [PACK_HEADER]: 1 };
const MESSAGE_ITEM = 0;
/** Counted for a message's id and headers. */
const OVERHEAD = 256;
const LARGEST_BODY = 16 * 1024;

export const PACK_MESSAGES = 256;
export const PACK_BYTES: number = 256 * 1024;

/** The broker could not delay, expire or answer one message of a pack. */
export function fitsPack({ role, due, envelope }: Outgoing): boolean {
  const { expiration, replyTo, unitOfOrder, payload } = envelope;
  const isNew = role === 'send' || role === 'forward';
  return isNew && (due ?? expiration ?? replyTo ?? unitOfOrder) === undefined && payload.length <= LARGEST_BODY;
}

export function packedSize({ payload, properties }: Envelope): number {
  return payload.length + OVERHEAD + (properties ? JSON.stringify(properties).length : 0);
}

export function pack(queue: string, envelopes: readonly Envelope[], now: number): Publication {
  const frame = new FrameWriter();
  for (const envelope of envelopes)
    frame.add([
      MESSAGE_ITEM,
      envelope.id,
      envelope.timestamp,
      frame.blob(envelope.payload),
      headersCell(frame, envelope),
    ]);
  const options = {
    messageId: randomId(),
    contentType: PACK_TYPE,
    timestamp: Math.floor(now / 1000),
    persistent: true,
    priority: DEFAULT_PRIORITY,
    mandatory: true,
    headers: HEADERS,
  };
  return { exchange: '', routingKey: queue, content: frame.finish(), options };
}

/** `undefined` for any other message. A damaged pack is one, and is parked whole when its body is refused. */
export function unpack({ properties, content }: Message): Envelope[] | undefined {
  if (properties.headers?.[PACK_HEADER] !== HEADERS[PACK_HEADER]) return undefined;
  try {
    const frame = new FrameReader(content);
    const envelopes: Envelope[] = [];
    while (frame.next() !== undefined)
      envelopes.push(checkEnvelope(frame.text(), frame.number(), frame.blob(), frame.json()));
    return envelopes.length > 0 ? envelopes : undefined;
  } catch {
    return undefined;
  }
}

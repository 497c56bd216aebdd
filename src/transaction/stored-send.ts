import { hash } from 'node:crypto';
import { z } from 'zod';
import type { DestinationSpec } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { isMakeshiftId } from '../core/ids.js';
import { createEnvelope, type Envelope } from '../core/message.js';
import { headerText } from '../core/options.js';
import type { Outgoing } from '../provider/provider.js';
import type { OutboxRow, StoredSend } from './outbox.js';

/** A UUID. `undefined` for a message that came with no id, since a repeat of it cannot be told. */
export function inboxKey(source: string, { id, replayCount }: Envelope): string | undefined {
  return isMakeshiftId(id) ? undefined : hash('sha256', `${source}\0${id}\0${replayCount}`).slice(0, 32);
}

export function toStoredSend(broker: string, outgoing: Outgoing): StoredSend & { readonly broker: string } {
  const { to, envelope } = outgoing;
  const headers = JSON.stringify({ ...outgoing, envelope: { ...envelope, payload: undefined } });
  return { broker, destination: to.name, headers, body: envelope.payload };
}

const spec = z.object({ kind: z.enum(['queue', 'topic']), name: headerText });
const storedHeaders = z.object({
  to: spec,
  replyTo: spec.optional(),
  role: z.enum(['send', 'reply']),
  due: z.int().optional(),
  deduplicate: z.boolean(),
  envelope: z.object({
    id: headerText,
    timestamp: z.int(),
    priority: z.int().min(0).max(9),
    expiration: z.int().optional(),
    unitOfOrder: headerText.optional(),
  }),
});

/** `settle` gives a destination the settings that it has now, which may not be those it had when the row was written. */
export function fromRow(
  { id, headers, body }: OutboxRow,
  settle: (spec: DestinationSpec) => DestinationSpec,
): Outgoing {
  let stored: Outgoing;
  try {
    stored = JSON.parse(headers);
    storedHeaders.parse(stored);
  } catch {
    throw new BeanpostError('INVALID_BODY', 'Its headers cannot be read.');
  }
  const { to, role, replyTo, envelope, due, deduplicate, except, atMostOnce } = stored;
  const { contentType, compression } = envelope;
  return {
    role,
    due,
    except,
    atMostOnce,
    to: settle(to),
    replyTo: replyTo && settle(replyTo),
    envelope: createEnvelope(envelope.id, envelope.timestamp, { payload: body, contentType, compression }, envelope),
    deduplicate: true,
    // Two transactions of one handler can give their sends the same id, and both have committed. The row's number is
    // in front so that the broker's index grows at its end.
    key: deduplicate ? stored.key : `${id}\n${envelope.id}`,
  };
}

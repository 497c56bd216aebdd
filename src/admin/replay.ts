import type { OutgoingBody } from '../core/body/body-format.js';
import { PARTS_TYPE } from '../core/body/parts.js';
import { DestinationDefinition } from '../core/destination.js';
import { BeanpostError } from '../core/errors.js';
import type { Failure } from '../core/failure.js';
import type { Envelope, Payload } from '../core/message.js';
import { moveTo } from '../provider/outgoing.js';
import type { Delivery, Outgoing } from '../provider/provider.js';
import { unitOf } from '../session/compose.js';
import { acceptBody, labelFor } from './given-body.js';
import { takeOut, type Withdrawal } from './take-out.js';
import { type Found, formatOf } from './target.js';

/** A new body, as a sender would pass it or as it is encoded. */
export type Edit = { readonly body: unknown } | { readonly bytes: Payload };

/**
 * A message whose origin is gone, such as a non-durable subscription, has nowhere to go, and stays. So does one whose
 * origin is closed to the caller, who hears of that once the others are done.
 */
export async function replay(
  found: Found,
  work: Omit<Withdrawal, 'sendsFor'>,
  edit: Edit | undefined,
): Promise<number> {
  const { admin } = found.link.provider;
  const known = new Set(await admin.list());
  const unknown = new Set<string>();
  let refusal: BeanpostError | undefined;
  const isOpen = (origin: string): boolean => {
    try {
      found.clearance?.checkMove(origin);
      return true;
    } catch (error) {
      refusal ??= error as BeanpostError;
      return false;
    }
  };
  const replayTo = (origins: Set<string>, before: number): Promise<number> =>
    takeOut(found, {
      ...work,
      matches: (envelope) => {
        const origin = envelope.failure?.origin;
        if (origin === undefined || !work.matches(envelope) || !isOpen(origin)) return false;
        if (origins === known && !known.has(origin)) unknown.add(origin);
        return origins.has(origin);
      },
      sendsFor: ({ envelope }) => [sendBack(edit ? edited(found, envelope, edit) : envelope)],
      onProgress: (count) => work.onProgress?.(before + count),
    });
  const replayed = await replayTo(known, 0);
  // A provider's list may hold only what this process has declared, so the others are asked for by name.
  for (const origin of unknown) if (!(await admin.stats(origin))) unknown.delete(origin);
  const count = unknown.size === 0 ? replayed : replayed + (await replayTo(unknown, replayed));
  if (!refusal) return count;
  throw new BeanpostError(refusal.code, `${refusal.message} Those messages stay parked. Others replayed: ${count}.`);
}

/** A parked message keeps its failure, so that it can still be replayed. Moving it to where it failed is a replay. */
export function moveOf({ envelope, due }: Delivery, to: Found, now: number): Outgoing {
  if (envelope.failure?.origin === to.name) return sendBack(envelope);
  const kind = to.kind === 'topic' ? 'topic' : 'queue';
  const spec = to.kind === 'subscription' ? undefined : to.definition?.spec;
  const unitOfOrder = envelope.unitOfOrder ?? unitIn(to.definition, envelope);
  // A wait for a retry is the source's business, and a sender's delay is the message's.
  const delay = envelope.firstError || (due ?? now) <= now ? undefined : due;
  return { ...moveTo(spec ?? { kind, name: to.name }, envelope, { unitOfOrder, firstError: undefined }), due: delay };
}

/** A body that the schema refuses has no unit. It is parked when it is received. */
function unitIn(definition: DestinationDefinition | undefined, envelope: Envelope): string | undefined {
  try {
    return definition?.unitOf && unitOf(definition, definition.body.decode(envelope), undefined);
  } catch {
    return undefined;
  }
}

function sendBack(envelope: Envelope): Outgoing {
  const fresh = {
    failure: undefined,
    firstError: undefined,
    expiration: undefined,
    replayCount: envelope.replayCount + 1,
  };
  return moveTo({ kind: 'queue', name: (envelope.failure as Failure).origin }, envelope, fresh);
}

function edited(found: Found, envelope: Envelope, edit: Edit): Envelope {
  if (envelope.contentType === PARTS_TYPE) {
    const message = 'A gathered unit of work cannot be edited. Delete it, and send its parts again under a new name.';
    throw new BeanpostError('UNSUPPORTED', message);
  }
  const origin = formatOf(found, envelope) ?? new DestinationDefinition('queue', (envelope.failure as Failure).origin);
  const body =
    'body' in edit
      ? origin.body.encode(edit.body, envelope.replyTo !== undefined)
      : acceptEdit(origin, envelope, edit.bytes);
  const { payload, contentType, compression, value } = body;
  const unitOfOrder = origin.unitOf ? unitOf(origin, value, undefined) : envelope.unitOfOrder;
  return { ...envelope, payload, contentType, compression, unitOfOrder };
}

/** Edited text is UTF-8, whatever charset the original had. */
function acceptEdit(origin: DestinationDefinition, { contentType }: Envelope, payload: Payload): OutgoingBody {
  const kept = typeof payload === 'string' ? contentType?.replace(/;\s*charset\s*=[^;]*/i, '') : contentType;
  return acceptBody(origin, { payload, contentType: kept ?? labelFor(origin, payload) });
}

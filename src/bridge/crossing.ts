import { hash } from 'node:crypto';
import { PARTS_TYPE } from '../core/body/parts.js';
import type { Clock } from '../core/clock.js';
import type { DestinationSpec } from '../core/destination-spec.js';
import { BusinessError } from '../core/errors.js';
import { isMakeshiftId } from '../core/ids.js';
import { LIMITS } from '../core/limits.js';
import { createEnvelope, type EncodedBody, type Envelope } from '../core/message.js';
import { toMessage } from '../core/to-message.js';
import { withOverrides } from '../provider/outgoing.js';
import type { Delivery, Outgoing } from '../provider/provider.js';
import { unitOf } from '../session/compose.js';
import type { BridgeDefinition } from './bridge-options.js';
import { ReplyPaths } from './reply-paths.js';

/** Stands for one destination on one broker. */
export function markOf(identity: string, destination: string): string {
  return hash('sha256', `${identity}\n${destination}`, 'hex').slice(0, 16);
}

/** What a bridge does to a message on its way over, and to a reply on its way back. */
export class Crossing {
  private readonly replyPaths = new ReplyPaths();

  constructor(
    private readonly bridge: BridgeDefinition,
    private readonly marks: { readonly from: string; readonly to: string },
    /** On the target's provider. */
    private readonly returnQueue: DestinationSpec,
    private readonly clock: Clock,
  ) {}

  outward({ envelope, deliveryCount }: Delivery): Outgoing | undefined {
    const { from, to, guarantee, transform } = this.bridge;
    const via = envelope.via ?? [];
    if (via.includes(this.marks.to) || via.includes(this.marks.from)) {
      // The topic's subscribers there have had it. A queue's message has had nobody, so it is kept.
      if (from.destination.kind === 'topic') return undefined;
      throw new BusinessError(
        'a bridge brought it here, and this one would take it back. Give each direction its own queue',
      );
    }
    if (via.length >= LIMITS.bridgeHops)
      throw new BusinessError(`it has crossed ${LIMITS.bridgeHops} bridges, which is the limit`);
    if (guarantee === 'exactly-once' && isMakeshiftId(envelope.id)) {
      throw new BusinessError("it has no id, so a repeat could not be told. Send it with one, or use 'at-least-once'");
    }
    let body: EncodedBody = envelope;
    let { unitOfOrder } = envelope;
    if (transform) {
      const received = from.destination.body.decode(envelope);
      const made = to.destination.body.encode(
        transform(received, toMessage(envelope, received, deliveryCount)),
        envelope.replyTo !== undefined,
      );
      body = made;
      unitOfOrder ??= unitOf(to.destination, made.value, undefined);
    } else if (to.destination.unitOf) {
      unitOfOrder ??= unitOf(to.destination, to.destination.body.decode(envelope), undefined);
    }
    const replyPath = this.replyPathOf(envelope);
    const replyTo = replyPath && this.returnQueue;
    const headers = {
      ...envelope,
      unitOfOrder,
      // What a transform makes of a gathered unit is whole.
      unitOfWork: transform && envelope.contentType === PARTS_TYPE ? undefined : envelope.unitOfWork,
      firstError: undefined,
      via: [...via, this.marks.from],
      replyPath,
      replyTo: replyTo?.name,
    };
    const outgoing: Outgoing = {
      to: to.destination.spec,
      role: 'forward',
      envelope: createEnvelope(envelope.id, envelope.timestamp, body, headers),
      replyTo,
      due: undefined,
      deduplicate: guarantee === 'exactly-once',
    };
    return withOverrides(outgoing, this.clock.now());
  }

  homeward({ envelope }: Delivery): Outgoing {
    const { correlationId = '' } = envelope;
    const path = envelope.replyPath ?? this.replyPaths.answer(correlationId);
    const address = path.at(-1);
    if (address === undefined) {
      throw new BusinessError(
        'the address that this reply belongs at is not known, as after a restart of the bridge, or when callers share a correlation id',
      );
    }
    const replyPath = path.length > 1 ? path.slice(0, -1) : undefined;
    const reply = createEnvelope(envelope.id, envelope.timestamp, envelope, { ...envelope, replyPath });
    return { to: { kind: 'queue', name: address }, role: 'reply', envelope: reply, due: undefined, deduplicate: false };
  }

  private replyPathOf({ replyTo, replyPath = [], correlationId, id }: Envelope): string[] | undefined {
    if (replyTo === undefined) return undefined;
    const path = [...replyPath, replyTo];
    this.replyPaths.remember(correlationId ?? id, path);
    return path;
  }
}

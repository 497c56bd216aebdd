import type { OutgoingBody } from '../core/body/body-format.js';
import type { DestinationDefinition } from '../core/destination.js';
import type { Failure } from '../core/failure.js';
import { createEnvelope, type EncodedBody, type Envelope } from '../core/message.js';
import { HEADER_TEXT, invalidOption, isHeaderText } from '../core/options.js';
import { copyProperties } from '../core/properties.js';
import type { Outgoing } from '../provider/provider.js';
import type { CheckedSendOptions } from './send-options.js';

/** Roughly what a message costs in memory beside its body, for the ceilings on buffers. */
const OVERHEAD = 512;

export function weightOf(body: OutgoingBody): number {
  return body.size + OVERHEAD;
}

/** Makes the message for a send or, given the name of a reply queue, for a request. */
export function composeSend(
  destination: DestinationDefinition,
  body: OutgoingBody,
  options: CheckedSendOptions,
  id: string,
  now: number,
  replyQueue?: string,
): Outgoing {
  const { label } = destination;
  const { delay, timeToLive } = options;
  if (delay && timeToLive && delay >= timeToLive) {
    throw invalidOption(label, '"timeToLive" counts from the send, so it must be longer than "delay"');
  }
  const envelope = createEnvelope(id, now, body, {
    properties: options.properties && copyProperties(label, options.properties),
    type: options.type,
    correlationId: options.correlationId,
    replyTo: replyQueue ?? options.replyTo?.name,
    priority: options.priority,
    expiration: timeToLive ? now + Math.ceil(timeToLive) : undefined,
    persistent: options.persistent,
    unitOfOrder: unitOf(destination, body.value, options.unitOfOrder),
  });
  const due = delay ? now + Math.ceil(delay) : undefined;
  const deduplicate = options.id !== undefined && !replyQueue;
  return { to: destination.spec, role: 'send', envelope, replyTo: options.replyTo?.spec, due, deduplicate };
}

/** A reply that carries a failure has no body. */
export function composeReply(
  request: Envelope,
  replyTo: string,
  id: string,
  now: number,
  body: EncodedBody,
  failure?: Failure,
): Outgoing {
  const { correlationId = request.id, priority, persistent } = request;
  const envelope = createEnvelope(id, now, body, { correlationId, priority, persistent, failure });
  return { to: { kind: 'queue', name: replyTo }, role: 'reply', envelope, due: undefined, deduplicate: false };
}

function unitOf(destination: DestinationDefinition, body: unknown, named: string | undefined): string | undefined {
  if (named !== undefined && !destination.spec.ordered) {
    throw invalidOption(destination.label, 'a send names a unit of order, so declare it with { unitOfOrder: true }');
  }
  const unit = named ?? destination.unitOf?.(body);
  if (unit === undefined || unit === null) return undefined;
  const name = Number.isFinite(unit) || typeof unit === 'bigint' ? String(unit) : unit;
  if (isHeaderText(name)) return name;
  throw invalidOption(destination.label, `its "unitOfOrder" function must return a number, or ${HEADER_TEXT}`);
}

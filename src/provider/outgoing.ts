import type { Logger } from 'pino';
import {
  type DestinationSpec,
  displayName,
  expirationPolicy,
  isSessionsTemporaryName,
  isTemporaryName,
  type ParkingPolicy,
  type Spec,
} from '../core/destination-spec.js';
import type { ErrorDetails, Failure, FailureReason } from '../core/failure.js';
import { createEnvelope, type Envelope } from '../core/message.js';
import type { Delivery, Outgoing } from './provider.js';

export class Send implements Outgoing {
  constructor(
    readonly to: DestinationSpec,
    readonly role: Outgoing['role'],
    readonly envelope: Envelope,
    readonly due: number | undefined = undefined,
    readonly deduplicate: boolean = false,
    readonly replyTo: DestinationSpec | undefined = undefined,
    readonly except: readonly string[] | undefined = undefined,
  ) {}
}

export class Acknowledgement {
  readonly kind = 'acknowledge';

  constructor(readonly delivery: Delivery) {}
}

export function moveTo(to: DestinationSpec, envelope: Envelope, changes: Partial<Envelope>): Outgoing {
  const moved = createEnvelope(envelope.id, envelope.timestamp, envelope, { ...envelope, ...changes });
  return new Send(to, 'move', moved);
}

export function failureOf(
  source: Spec,
  { envelope }: Delivery,
  ending: { reason: FailureReason; error: ErrorDetails; attempts: number; timestamp: number },
): Failure {
  return { ...ending, origin: source.name, firstError: envelope.firstError };
}

/** The sends that take a message to its error or expiration destination. One parked before keeps that first failure. */
export function park(policy: ParkingPolicy, envelope: Envelope, failure: Failure): Outgoing[] {
  if (typeof policy === 'string') return [];
  const changes = { failure: envelope.failure ?? failure, expiration: undefined, firstError: undefined };
  return [withOverrides(moveTo(policy, envelope, changes), failure.timestamp)];
}

/** For a message that comes from another destination, rather than from a sender. */
export function withOverrides(outgoing: Outgoing, now: number): Outgoing {
  if (!outgoing.to.overrides) return outgoing;
  const { envelope } = outgoing;
  const { priority = envelope.priority, persistent = envelope.persistent, timeToLive, delay } = outgoing.to.overrides;
  const keepsTimes = isRequest(envelope);
  const expiration = keepsTimes || timeToLive === undefined ? envelope.expiration : timeAfter(now, timeToLive);
  const due = keepsTimes ? undefined : timeAfter(now, delay);
  return { ...outgoing, envelope: { ...envelope, priority, persistent, expiration }, due };
}

/** Whether a durable broker stores it. */
export function outlivesRestart({ to, envelope }: Outgoing): boolean {
  return envelope.persistent && !isTemporaryName(to.name);
}

/** A time to live or a delay of 0 is none. */
export function timeAfter(now: number, duration: number | undefined): number | undefined {
  return duration ? now + Math.ceil(duration) : undefined;
}

/** Whether somebody awaits a reply, and stops waiting when the message expires. */
export function isRequest(envelope: Envelope): boolean {
  const address = envelope.replyPath?.[0] ?? envelope.replyTo;
  return envelope.expiration !== undefined && isTemporaryName(address) && !isSessionsTemporaryName(address);
}

/** Also true of an AMQP client that waits on direct reply-to, or on a queue that the broker named. */
export function hasWaitingCaller(envelope: Envelope): boolean {
  return isRequest(envelope) || (envelope.replyPath?.[0] ?? envelope.replyTo)?.startsWith('amq.') === true;
}

/** A reply address that lasts only as long as its caller. */
export function isCallersAddress(name: string): boolean {
  return isTemporaryName(name) || name.startsWith('amq.');
}

export const EXPIRED_ERROR: ErrorDetails = {
  name: 'Expired',
  message: 'the time to live ran out before the message was handled',
};

const INCOMPLETE_ERROR: ErrorDetails = { name: 'Expired', message: 'its unit of work was not complete in time' };

/** The sends that follow an expiry. A request has none: its caller has already been told. */
export function expire(source: Spec, delivery: Delivery, timestamp: number, log: Logger): Outgoing[] {
  const { envelope, attempts } = delivery;
  if (isRequest(envelope)) return [];
  const policy = expirationPolicy(source);
  if (policy === 'log')
    log.warn({ destination: displayName(source), messageId: envelope.id }, 'message expired; deleted');
  const isIncomplete =
    envelope.unitOfWork !== undefined && (envelope.expiration ?? Number.POSITIVE_INFINITY) > timestamp;
  const error = isIncomplete ? INCOMPLETE_ERROR : EXPIRED_ERROR;
  return park(policy, envelope, failureOf(source, delivery, { reason: 'expired', error, attempts, timestamp }));
}

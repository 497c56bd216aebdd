import type { OutgoingBody } from '../core/body/body-format.js';
import { type DestinationDefinition, refuseOtherProvider } from '../core/destination.js';
import type { DestinationSpec, SendSettings } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import { describeError, type Failure } from '../core/failure.js';
import { createEnvelope, type EncodedBody, type Envelope } from '../core/message.js';
import { HEADER_TEXT, invalidOption, isHeaderText } from '../core/options.js';
import { copyProperties, type PropertyValue, propertySize } from '../core/properties.js';
import { Send, timeAfter } from '../provider/outgoing.js';
import type { Outgoing } from '../provider/provider.js';
import type { CheckedSendOptions } from './send-options.js';

/** A destination as an app sends to it: a bare `queue(name)` takes the settings that the app knows for that name. */
export interface SendDefinition extends Readonly<DestinationDefinition> {
  /** For a topic, its subscriptions that leave out what this app publishes. */
  readonly noLocal?: ReadonlySet<string> | undefined;
}

/** Roughly what a message costs in memory beside its body, for the ceilings on buffers. */
const OVERHEAD = 512;

export function weightOf(body: OutgoingBody, { envelope: { properties } }: Outgoing): number {
  let weight = body.size + OVERHEAD;
  for (const name in properties) weight += propertySize(name, properties[name] as PropertyValue);
  return weight;
}

/** Makes the message for a send or, given the name of a reply queue, for a request. */
export function composeSend(
  destination: SendDefinition,
  body: OutgoingBody,
  given: CheckedSendOptions,
  id: string,
  now: number,
  replyQueue?: string,
): Outgoing {
  const { label, spec, noLocal } = destination;
  const options = spec.defaults || spec.overrides ? withSettings(spec, given, replyQueue !== undefined) : given;
  const { delay, timeToLive, unitOfWork } = options;
  if (delay && timeToLive && delay >= timeToLive) {
    throw invalidOption(label, '"timeToLive" counts from the send, so it must be longer than "delay"');
  }
  if (options.replyTo) checkReplyTo(destination, options.replyTo);
  const envelope = createEnvelope(id, now, body, {
    properties: options.properties && copyProperties(label, options.properties),
    type: options.type,
    correlationId: options.correlationId,
    replyTo: replyQueue ?? options.replyTo?.name,
    priority: options.priority,
    expiration: timeAfter(now, timeToLive),
    persistent: options.persistent,
    unitOfOrder: unitOf(destination, body.value, options.unitOfOrder),
    unitOfWork,
  });
  if (unitOfWork && (delay || envelope.unitOfOrder !== undefined)) {
    throw invalidOption(label, `a part of a unit of work cannot have ${delay ? 'a "delay"' : 'a unit of order'}`);
  }
  const due = timeAfter(now, delay);
  const deduplicate = options.id !== undefined && !replyQueue;
  const except = noLocal?.size ? [...noLocal] : undefined;
  return new Send(spec, 'send', envelope, due, deduplicate, options.replyTo?.spec, except);
}

/** A request leaves at once and expires with its timeout, whatever the destination says. */
function withSettings(
  { defaults, overrides }: DestinationSpec,
  given: CheckedSendOptions,
  isRequest: boolean,
): CheckedSendOptions {
  const choose = <Name extends keyof SendSettings>(name: Name): SendSettings<number>[Name] =>
    overrides?.[name] ?? (given as SendSettings<number>)[name] ?? defaults?.[name];
  const times = isRequest ? undefined : { timeToLive: choose('timeToLive'), delay: choose('delay') };
  return { ...given, ...times, priority: choose('priority'), persistent: choose('persistent') };
}

export function composeReply(
  request: Envelope,
  replyTo: string,
  id: string,
  now: number,
  body: EncodedBody,
  failure?: Failure,
): Outgoing {
  const { correlationId = request.id, priority, persistent, replyPath } = request;
  const envelope = createEnvelope(id, now, body, { correlationId, priority, persistent, failure, replyPath });
  return new Send({ kind: 'queue', name: replyTo }, 'reply', envelope);
}

function checkReplyTo({ label, provider }: SendDefinition, replyTo: DestinationDefinition): void {
  refuseOtherProvider(label, 'replyTo', replyTo, provider);
  if (replyTo.spec.ordered || replyTo.spec.quota) {
    throw invalidOption(
      label,
      'a responder knows only the name of "replyTo", so it cannot have "unitOfOrder" or "quota"',
    );
  }
}

function callUnitOf(destination: SendDefinition, body: unknown): unknown {
  try {
    return destination.unitOf?.(body);
  } catch (cause) {
    const message = `${destination.label}: its "unitOfOrder" function threw on this body: ${describeError(cause).message}`;
    throw new BeanpostError('INVALID_BODY', message, { cause });
  }
}

export function unitOf(destination: SendDefinition, body: unknown, named: string | undefined): string | undefined {
  if (named !== undefined && !destination.spec.ordered) {
    throw invalidOption(destination.label, 'a send names a unit of order, so declare it with { unitOfOrder: true }');
  }
  const unit = named ?? callUnitOf(destination, body);
  if (unit === undefined || unit === null) return undefined;
  const name = Number.isFinite(unit) || typeof unit === 'bigint' ? String(unit) : unit;
  if (isHeaderText(name)) return name;
  throw invalidOption(destination.label, `its "unitOfOrder" function must return a number, or ${HEADER_TEXT}`);
}

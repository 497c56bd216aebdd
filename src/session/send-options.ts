import { z } from 'zod';
import { isPlainObject } from '../core/body/json.js';
import { type Destination, destinationOption, priorityOption } from '../core/destination.js';
import { type Duration, duration, positiveDuration } from '../core/duration.js';
import { LIMITS } from '../core/limits.js';
import type { UnitOfWork } from '../core/message.js';
import { flag, headerText, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import type { PropertyValue } from '../core/properties.js';
import { type Resource, resourcesOption } from '../transaction/resource.js';
import { DEFAULT_TRANSACTION_TIMEOUT } from '../transaction/transaction.js';

interface MessageOptions {
  /**
   * A second send with this id to the same destination, within its `deduplicationWindow`, is dropped. Requests are never
   * dropped. Default: an id made by beanpost.
   */
  readonly id?: string | undefined;
  /** Text, numbers and booleans, which keep their types. Default: none. */
  readonly properties?: Readonly<Record<string, PropertyValue | undefined>> | undefined;
  /** Default: none. */
  readonly type?: string | undefined;
  /** From 0 to 9; 9 is delivered first. Default: 4. */
  readonly priority?: number | undefined;
  /** With `false`, the message is lost if the broker stops. Default: `true`. */
  readonly persistent?: boolean | undefined;
  /** Needs a destination with `unitOfOrder`. Default: what the destination's function gives, else none. */
  readonly unitOfOrder?: string | undefined;
}

export interface SendOptions extends MessageOptions {
  /** A reply carries it back. Default: none, and a reply then carries the message's id. */
  readonly correlationId?: string | undefined;
  /** Where the handler's return value is sent. Default: nowhere. */
  readonly replyTo?: Destination | undefined;
  /** Counted from this call. An expired message goes to the expiration destination. Default: 0, for never. */
  readonly timeToLive?: Duration | undefined;
  /** The message is not delivered before this has passed, counted from this call. Default: 0. */
  readonly delay?: Duration | undefined;
  /** For a destination that gathers units of work, or one on the way there. Default: the message is whole. */
  readonly unitOfWork?: UnitOfWork | undefined;
  /** Send at once, whatever becomes of the current transaction. Default: `false`. */
  readonly outsideTransaction?: boolean | undefined;
}

export interface RequestOptions extends MessageOptions {
  /** How long to wait for the reply. The request expires with it. Default: `'30s'`. */
  readonly timeout?: Duration | undefined;
  /** Ends the wait, with the signal's reason. A handler that has started is not stopped. Default: none. */
  readonly signal?: AbortSignal | undefined;
}

export interface GatherOptions extends RequestOptions {
  /** Stop once this many subscribers have replied or failed. Default: wait for the whole `timeout`. */
  readonly count?: number | undefined;
}

export interface TransactionOptions {
  /** What commits together with the sends. Default: none or, in a bean with `transaction: 'bean'`, the bean's. */
  readonly resources?: readonly Resource[] | undefined;
  /** After this the transaction is rolled back. Ignored when it joins a current one. Default: `'5m'`. */
  readonly timeout?: Duration | undefined;
  /** Commit on its own rather than join the current transaction. Default: `false`. */
  readonly outsideTransaction?: boolean | undefined;
}

const messageShape = {
  id: headerText.optional(),
  properties: valueThat<object>(isPlainObject, 'a plain object').optional(),
  type: headerText.optional(),
  priority: priorityOption.optional(),
  persistent: flag.optional(),
  unitOfOrder: headerText.optional(),
};

const requestShape = {
  ...messageShape,
  timeout: positiveDuration.default(30_000),
  signal: z.instanceof(AbortSignal, { error: 'must be an AbortSignal' }).optional(),
};

export const sendOptions = optionsOf({
  ...messageShape,
  correlationId: headerText.optional(),
  replyTo: destinationOption.optional(),
  timeToLive: duration.optional(),
  delay: duration.optional(),
  unitOfWork: optionsOf({
    name: headerText,
    sequence: wholeNumber(1, LIMITS.workParts),
    last: flag.default(false),
  }).optional(),
  outsideTransaction: flag.optional(),
});

export const requestOptions = optionsOf(requestShape);
export const gatherOptions = optionsOf({ ...requestShape, count: wholeNumber(1).optional() });

export const transactionOptions = optionsOf({
  resources: resourcesOption.optional(),
  timeout: positiveDuration.default(DEFAULT_TRANSACTION_TIMEOUT),
  outsideTransaction: flag.optional(),
});

export type CheckedMessageOptions = z.output<z.ZodObject<typeof messageShape>>;
export type CheckedSendOptions = z.output<typeof sendOptions>;
export type CheckedGatherOptions = z.output<typeof gatherOptions>;

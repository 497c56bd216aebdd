import { z } from 'zod';
import { type Duration, duration } from '../core/duration.js';
import { flag, invalidOption, oneOf, optionsOf, parseOptions, wholeNumber } from '../core/options.js';
import { selectorOption } from '../selector/selector.js';
import { type Redelivery, type RedeliveryOptions, redeliveryOption } from './redelivery.js';
import { type SourceOptions, sourceShape } from './source.js';

/**
 * - `'auto'`: when `receive` returns it, a listener returns, or a `for await` loop asks for the next.
 * - `'dups-ok'`: as `'auto'`, without waiting for the acknowledgement to be stored. A crash can repeat several.
 * - `'client'`: by `session.acknowledge()`.
 * - `'none'`: before it is handed over. A failure loses it.
 */
export type AcknowledgeMode = 'auto' | 'dups-ok' | 'client' | 'none';

export interface SessionOptions {
  /** Sends and receipts wait for the session's own `commit()`, and ignore the current transaction. Default: `false`. */
  readonly transacted?: boolean | undefined;
  /** When a message that is received outside any transaction is done with. Default: `'auto'`. */
  readonly acknowledge?: AcknowledgeMode | undefined;
  /** As for a bean, except that `rollback()` and `recover()` bring messages back at once unless `delay` is given. */
  readonly redelivery?: RedeliveryOptions | undefined;
}

/** On a topic, a consumer that names no `subscription` is not durable. */
export interface ConsumerOptions extends SourceOptions {
  /** The most messages that a server sends ahead. A broker in this process sets none aside. Default: sized from the rate. */
  readonly prefetch?: number | undefined;
}

export interface ReceiveOptions {
  /** With 0, only a message that is there already is received. Default: `'30s'`. */
  readonly timeout?: Duration | undefined;
  /** Ends the wait, with the signal's reason. Default: none. */
  readonly signal?: AbortSignal | undefined;
}

export interface SnapshotOptions {
  /** Default: all messages. */
  readonly selector?: string | undefined;
}

export interface SessionSettings {
  readonly transacted: boolean;
  readonly acknowledge: AcknowledgeMode;
  /** After a listener has thrown. */
  readonly redelivery: Redelivery;
  /** After a rollback or a recovery. */
  readonly recovery: Redelivery;
}

const sessionOptions = optionsOf({
  transacted: flag.default(false),
  acknowledge: oneOf('auto', 'dups-ok', 'client', 'none').optional(),
  redelivery: redeliveryOption.prefault({}),
});

export function parseSessionOptions(given: SessionOptions): SessionSettings {
  const { transacted, acknowledge, redelivery } = parseOptions('createSession()', sessionOptions, given);
  if (transacted && acknowledge) {
    throw invalidOption('createSession()', 'a transacted session acknowledges by commit(); remove "acknowledge"');
  }
  const recovery = given.redelivery?.delay === undefined ? { ...redelivery, delay: 0, maxDelay: 0 } : redelivery;
  return { transacted, acknowledge: acknowledge ?? 'auto', redelivery, recovery };
}

export const DEFAULT_SESSION: SessionSettings = parseSessionOptions({});

export const consumerOptions = optionsOf({ ...sourceShape, prefetch: wholeNumber(1, 10_000).optional() });

export const receiveOptions = optionsOf({
  timeout: duration.default(30_000),
  signal: z.instanceof(AbortSignal, { error: 'must be an AbortSignal' }).optional(),
});

export const snapshotOptions = optionsOf({ selector: selectorOption });

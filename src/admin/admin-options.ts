import { z } from 'zod';
import type { Payload } from '../core/message.js';
import { flag, headerText, isFunction, oneOf, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import { type SendOptions, sendOptions } from '../session/send-options.js';
import { type Selection, selectionShape } from './selection.js';
import type { LongWork } from './take-out.js';

/** With a selection, a page can be short, or empty, before the end. */
export interface BrowseOptions extends Selection {
  /** From the page before. Default: start at the oldest message. */
  readonly cursor?: string | undefined;
  /** The most messages in a page, up to 100,000. A page of large bodies ends sooner. Default: 100. */
  readonly limit?: number | undefined;
}

export interface SelectionOptions extends Selection, LongWork {
  /** A browsed message's own `at`, beside its `id`. Default: the whole destination is searched. */
  readonly at?: string | undefined;
}

export interface ReplayOptions extends SelectionOptions {
  /** Replaces the body of the message that `id` names. It must pass the schema of where it failed. Default: unchanged. */
  readonly body?: unknown;
  /** The same, already encoded, as when it was edited as text. */
  readonly bytes?: string | Uint8Array | undefined;
}

export interface ImportOptions extends LongWork {
  /** Skips the lines before this one. Default: 1. */
  readonly fromLine?: number | undefined;
}

export interface RawSendOptions extends Omit<SendOptions, 'outsideTransaction'> {
  /** Default: the codec's; else JSON for text that looks like it, plain text for other text, and bytes for bytes. */
  readonly contentType?: string | undefined;
}

export interface DeleteOptions {
  /** Delete it even if it holds messages. Default: `false`. */
  readonly force?: boolean | undefined;
}

export type Flow = 'production' | 'insertion' | 'consumption';

const cursor = z.string({ error: 'must be the cursor of an earlier page' }).optional();
const longWorkShape = {
  onProgress: valueThat<(count: number) => void>(isFunction, 'a function').optional(),
  signal: z.instanceof(AbortSignal, { error: 'must be an AbortSignal' }).optional(),
};
const takingShape = { ...selectionShape, ...longWorkShape, at: cursor };

export const payloadOption: z.ZodType<Payload> = valueThat(
  (given) => typeof given === 'string' || given instanceof Uint8Array,
  'text or bytes',
);

const needsId = { error: 'must have one "id" beside "at", "body" or "bytes"' };

export const browseOptions = optionsOf({ ...selectionShape, cursor, limit: wholeNumber(1, 100_000).default(100) });
export const exportOptions = optionsOf(selectionShape);
export const selectionOptions = optionsOf(takingShape).refine(
  ({ at, id }) => at === undefined || typeof id === 'string',
  needsId,
);
export const replayOptions = optionsOf({
  ...takingShape,
  body: z.unknown().optional(),
  bytes: payloadOption.optional(),
})
  .refine(
    ({ at, body, bytes, id }) => [at, body, bytes].every((each) => each === undefined) || typeof id === 'string',
    needsId,
  )
  .refine(({ body, bytes }) => body === undefined || bytes === undefined, {
    error: 'must have "body" or "bytes", not both',
  });
export const importOptions = optionsOf({ ...longWorkShape, fromLine: wholeNumber(1).default(1) });
export const deleteOptions = optionsOf({ force: flag.default(false) });
export const flowOptions = optionsOf({ flow: oneOf('production', 'insertion', 'consumption').optional() });

const { outsideTransaction: _, ...rawSendShape } = sendOptions.shape;
export const rawSendOptions = optionsOf({ ...rawSendShape, contentType: headerText.optional() });

import { z } from 'zod';
import type { Envelope } from '../core/message.js';
import type { PropertyValue } from '../core/properties.js';
import { type BodyView, viewOfBody, viewOfEnvelope } from './body-view.js';
import { evaluator } from './evaluate.js';
import type { Expression } from './expression.js';
import { invalidSelector, SelectorFault } from './fault.js';
import type { Selectable } from './fields.js';
import { keyOf } from './keys.js';
import { parse } from './parser.js';

export type { Selectable };

/** A compiled selector, as providers use it. */
export interface Selector {
  readonly text: string;
  /** Never throws. */
  matches(envelope: Envelope): boolean;
  readonly key?: SelectorKey | undefined;
}

/** The selector can match only if `field` equals one of `values`. */
export interface SelectorKey {
  /** Keys with equal fields read the same value. */
  readonly field: string;
  /** Distinct. A `Map` finds one exactly when the selector's `=` holds. */
  readonly values: readonly PropertyValue[];
  read(envelope: Envelope): PropertyValue | undefined;
}

/** Compiles a JMS selector, or throws `INVALID_SELECTOR`. A blank one matches every message. */
export function compileSelector(text: string): (message: Selectable) => boolean {
  const expression = parseOrThrow(text);
  if (!expression) return () => true;
  const evaluate = evaluator(expression);
  return (message) => evaluate(message, decodedBody) === true;
}

/** `undefined` for a blank or missing text. Throws `INVALID_SELECTOR`. */
export function selectorOf(text: string | undefined): Selector | undefined {
  return text === undefined ? undefined : toSelector(text, parseOrThrow(text));
}

/** An optional option that takes a selector's text. */
export const selectorOption: z.ZodType<Selector | undefined> = z
  .string({ error: 'must be the text of a selector' })
  .transform((text, context) => {
    try {
      return toSelector(text, parse(text));
    } catch (error) {
      if (!(error instanceof SelectorFault)) throw error;
      context.issues.push({ code: 'custom', input: text, message: `is not valid: ${error.describe(text)}` });
      return z.NEVER;
    }
  })
  .optional();

function parseOrThrow(text: string): Expression | undefined {
  if (typeof text !== 'string') throw invalidSelector(`it must be text, not ${text === null ? null : typeof text}.`);
  try {
    return parse(text);
  } catch (error) {
    throw error instanceof SelectorFault ? invalidSelector(error.describe(text)) : error;
  }
}

function toSelector(text: string, expression: Expression | undefined): Selector | undefined {
  if (!expression) return undefined;
  const evaluate = evaluator(expression);
  const key = keyOf(expression);
  return {
    text,
    matches: (envelope) => evaluate(envelope, encodedBody) === true,
    key: key && {
      field: key.field.name,
      values: key.values,
      read: (envelope) => key.field.read(envelope, encodedBody),
    },
  };
}

function decodedBody(message: Selectable): BodyView {
  return viewOfBody(message.body);
}

function encodedBody(message: Selectable): BodyView {
  return viewOfEnvelope(message as Envelope);
}

import { type BeanpostError, compileSelector, type Envelope } from 'beanpost';
import { expect } from 'vitest';
import { createEnvelope, type Payload } from '../../src/core/message.js';
import { type Selector, selectorOf } from '../../src/selector/selector.js';

export function envelope(headers: Partial<Envelope> = {}, payload: Payload = '', contentType?: string): Envelope {
  return createEnvelope(headers.id ?? 'id', headers.timestamp ?? 0, { payload, contentType }, headers);
}

export function compiled(text: string): Selector {
  return selectorOf(text) as Selector;
}

/** The message of the error that a selector must be refused with. */
export function refusal(text: string): string {
  try {
    compileSelector(text);
  } catch (error) {
    expect(error).toMatchObject({ name: 'BeanpostError', code: 'INVALID_SELECTOR' });
    return (error as BeanpostError).message;
  }
  return expect.unreachable('the selector was accepted');
}

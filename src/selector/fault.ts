import { BeanpostError } from '../core/errors.js';

const CHARACTERS_SHOWN = 24;

/** What is wrong with a selector, or with a pattern or path inside one. `at` is an index into that text. */
export class SelectorFault extends Error {
  constructor(
    message: string,
    readonly at: number = 0,
  ) {
    super(message);
  }

  /** Cause, position (from 1) and an excerpt with a mark, on one line so that it reads well in a log. */
  describe(text: string): string {
    const start = Math.max(0, this.at - CHARACTERS_SHOWN);
    const end = this.at + CHARACTERS_SHOWN;
    const before = (start > 0 ? '…' : '') + text.slice(start, this.at);
    const after = text.slice(this.at, end) + (end < text.length ? '…' : '');
    const excerpt = `${before}▶${after}`.replace(/[\s\p{Cc}]/gu, ' ').toWellFormed();
    return `${this.message}, at position ${this.at + 1}: ${excerpt}`;
  }
}

export function invalidSelector(fault: string): BeanpostError {
  return new BeanpostError('INVALID_SELECTOR', `Invalid selector: ${fault}`);
}

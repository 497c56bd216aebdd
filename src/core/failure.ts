import { inspect } from 'node:util';

/** What is kept of a thrown value: plain text, short enough for any broker's headers. */
export interface ErrorDetails {
  readonly name: string;
  readonly message: string;
  readonly code?: string | undefined;
  readonly stack?: string | undefined;
}

export type FailureReason =
  /** System errors used up every attempt. */
  | 'error'
  /** The handler threw a `BusinessError`. */
  | 'business'
  /** The body could not be decoded, or failed its schema. */
  | 'invalid'
  /** The process died while handling the message, until no attempt was left. */
  | 'crash'
  | 'expired';

/** Why a message is in an error or expiration destination. */
export interface Failure {
  readonly reason: FailureReason;
  /** The queue, or `<topic>.<subscription>`, where it failed. */
  readonly origin: string;
  readonly attempts: number;
  /** When it was parked, in milliseconds since the epoch. */
  readonly timestamp: number;
  /** What ended it. */
  readonly error: ErrorDetails;
  /** What the first attempt threw, if the message was retried. */
  readonly firstError?: ErrorDetails | undefined;
}

const NAME_LENGTH = 100;
const MESSAGE_LENGTH = 1_000;
const STACK_LENGTH = 3_000;
const CAUSES = 3;

/** Never throws, whatever was thrown. */
export function describeError(thrown: unknown): ErrorDetails {
  try {
    const { name, message, code } = Object(thrown) as Record<string, unknown>;
    if (typeof message !== 'string') {
      const text = typeof thrown === 'string' ? thrown : `${inspect(thrown, { depth: -1 })} was thrown`;
      return { name: 'Error', message: clean(text, MESSAGE_LENGTH) };
    }
    return {
      name: typeof name === 'string' ? clean(name, NAME_LENGTH) : 'Error',
      message: clean(message, MESSAGE_LENGTH),
      code: typeof code === 'string' || typeof code === 'number' ? clean(String(code), NAME_LENGTH) : undefined,
      stack: clean(stackOf(thrown, CAUSES), STACK_LENGTH) || undefined,
    };
  } catch {
    return { name: 'Error', message: 'an unreadable value was thrown' };
  }
}

/** The stack and its causes, with each message cut so that a huge one leaves room for the frames. */
function stackOf(thrown: unknown, causes: number): string {
  const { stack, message, cause } = Object(thrown) as Record<string, unknown>;
  if (typeof stack !== 'string') return '';
  const own = typeof message === 'string' ? stack.replace(message, () => message.slice(0, MESSAGE_LENGTH / 4)) : stack;
  const inner = causes > 0 ? stackOf(cause, causes - 1) : '';
  return inner ? `${own.slice(0, STACK_LENGTH / 3)}\nCaused by ${inner}` : own;
}

function clean(text: string, length: number): string {
  const cut = text.length > length ? `${text.slice(0, length - 1)}…` : text;
  return cut.replace(/[^\P{Cc}\n\t]/gu, ' ').toWellFormed();
}

/** The same for errors that differ only in an id, a number or a quoted value. */
export function kindOfError({ name, code = '', message }: ErrorDetails): string {
  return `${name}\n${code}\n${message.replace(/"[^"]*"|(?<!\w)'[^']*'|[\w.@:-]+/g, blankIfValue)}`;
}

function blankIfValue(word: string): string {
  return /^["']|[\d@]/.test(word) ? '#' : word;
}

import { CommanderError } from 'commander';
import { BeanpostError, type ErrorCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { inertJson, inertText } from '../core/inert-text.js';

const BAD_INPUT: readonly ErrorCode[] = [
  'INVALID_OPTION',
  'INVALID_SELECTOR',
  'INVALID_BODY',
  'BAD_SEQUENCE',
  'MESSAGE_TOO_LARGE',
];

export function badUsage(message: string): BeanpostError {
  return new BeanpostError('INVALID_OPTION', message);
}

/** Tells of what ended a command, on standard error, and returns the exit code for it. */
export function reportFault(error: unknown, asJson: boolean): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const { code, message, stack } = describeError(error);
  // A reader that has seen enough, such as `head`, closes the pipe.
  if (code === 'EPIPE') return 0;
  // An error with no code is a fault in some program, most likely the user's module, and its stack says where.
  const lines = (code === undefined ? (stack ?? message) : message).split('\n').map(inertText);
  process.stderr.write(`${asJson ? inertJson({ error: { code, message } }) : `beanpost: ${lines.join('\n')}`}\n`);
  return error instanceof BeanpostError && BAD_INPUT.includes(error.code) ? 2 : 1;
}

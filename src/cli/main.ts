#!/usr/bin/env node
import { CommanderError } from 'commander';
import { BeanpostError, type ErrorCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { printable } from './output.js';
import { createProgram } from './program.js';

const BAD_INPUT: readonly ErrorCode[] = [
  'INVALID_OPTION',
  'INVALID_SELECTOR',
  'INVALID_BODY',
  'BAD_SEQUENCE',
  'MESSAGE_TOO_LARGE',
];

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const { code, message, stack } = describeError(error);
  if (code === 'EPIPE') return 0;
  // An error with no code is a fault in some program, most likely the user's module, and its stack says where.
  const text = code === undefined ? (stack ?? message) : message;
  const forScripts = `${JSON.stringify({ error: { code, message } })}`;
  process.stderr.write(
    `${process.argv.includes('--json') ? forScripts : `beanpost: ${text.split('\n').map(printable).join('\n')}`}\n`,
  );
  return error instanceof BeanpostError && BAD_INPUT.includes(error.code) ? 2 : 1;
}

// A reader that has seen enough, such as `head`, closes the pipe.
process.stdout.on('error', () => {});
const program = createProgram();
const code = await program.parseAsync().then(() => 0, report);
// An app's module may have opened connections of its own, which would keep the process alive.
if (code !== 0 || program.args[0] !== 'run') process.stdout.write('', () => process.exit(code));

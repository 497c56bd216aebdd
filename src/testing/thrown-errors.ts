import { types } from 'node:util';
import { hasCode, isBusinessError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { InjectedFault } from '../core/faults/fault.js';
import type { Faults } from '../core/faults.js';
import { invalidOption } from '../core/options.js';
import type { Mishap } from '../session/link.js';
import { TestFailure } from './test-failure.js';

/** Text in the message, or the whole `code`; a pattern for the message; a class of errors; or the error itself. */
export type ErrorMatch = string | RegExp | (abstract new (...args: never[]) => unknown) | Error;

const DEEPEST_CAUSE = 10;
const INJECTED = /^(A fault was injected|An injected fault) /;

/** The system errors of an app's beans, listeners and bridges, and which of them must fail the test. */
export class ThrownErrors {
  readonly all: unknown[] = [];
  private readonly allowed: (ErrorMatch | undefined)[] = [];
  private unreported: Mishap[] = [];

  constructor(private readonly faults: Faults) {}

  allow(match: ErrorMatch | undefined): void {
    const isClass = typeof match === 'function' && match.prototype !== undefined;
    const isValue = typeof match === 'string' || types.isRegExp(match) || types.isNativeError(match);
    if (match !== undefined && !isClass && !isValue)
      throw invalidOption('allowErrors()', 'it takes text, a RegExp, a class of errors, an Error, or nothing');
    this.allowed.push(match);
  }

  note(mishap: Mishap): void {
    const { thrown } = mishap;
    const isAskedFor = hasCode(thrown, 'ROLLED_BACK') && !('cause' in (thrown as Error));
    if (isAskedFor || isBusinessError(thrown)) return;
    this.all.push(thrown);
    const planned = this.faults.all.flatMap((fault) => (fault as InjectedFault).plan.error ?? []);
    if (![INJECTED, ...planned].some((match) => matches(thrown, match))) this.unreported.push(mishap);
  }

  /** The failure for the errors that are not allowed, if there are any. Each is reported once. */
  takeFailure(): TestFailure | undefined {
    const [first, ...others] = this.unreported.filter(
      ({ thrown }) => !this.allowed.some((match) => match === undefined || matches(thrown, match)),
    );
    this.unreported = [];
    if (!first) return undefined;
    const lines = [...new Set([first, ...others].map(describe))];
    const more = lines.length > 5 ? [`…and ${lines.length - 5} more.`] : [];
    const way = 'If the test means this to happen, say so with app.allowErrors().';
    return new TestFailure([...lines.slice(0, 5), ...more, way].join('\n'), { cause: first.thrown });
  }
}

function describe({ subject, thrown }: Mishap): string {
  const { name, message } = describeError(thrown);
  return `${subject}: ${name}: ${message}`;
}

/** Also by its causes, so that allowing a responder's error allows its requester's. */
function matches(thrown: unknown, match: ErrorMatch, depth = 0): boolean {
  const { message, code } = describeError(thrown);
  if (thrown === match) return true;
  if (typeof match === 'string' && (message.includes(match) || code === match)) return true;
  if (types.isRegExp(match) && message.search(match) >= 0) return true;
  if (typeof match === 'function' && thrown instanceof match) return true;
  const cause = (thrown as Error | undefined)?.cause;
  return cause !== undefined && depth < DEEPEST_CAUSE && matches(cause, match, depth + 1);
}

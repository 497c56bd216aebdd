import { pino } from 'pino';
import { endsBy, systemClock } from '../../core/clock.js';
import { formatDuration } from '../../core/duration.js';
import { hasMethods, invalidOption } from '../../core/options.js';
import type { Environment } from '../../provider/provider.js';

/** One test, for any runner: `it(name, run)`. */
export interface ContractCase {
  readonly name: string;
  /**
   * Rejects if the contract is broken. A case that needs a capability which is not declared calls `skip` on the runner's
   * context, if it is given one, and otherwise passes.
   */
  readonly run: (context?: unknown) => Promise<void>;
}

/** Has `cleanUp` run when the case ends, well or badly, after what was opened later has been closed. */
export type OnEnd = (cleanUp: () => unknown) => void;

export type DefineCase<Trial> = (name: string, body: (trial: Trial) => Promise<void>) => void;

export class Skipped extends Error {}

/** Longer than `eventually` waits, whose error says more. */
const CASE_TIMEOUT = 45_000;

export function casesOf<Trial>(
  group: string,
  define: (it: DefineCase<Trial>) => void,
  trialOf: (onEnd: OnEnd) => Trial,
): ContractCase[] {
  const cases: ContractCase[] = [];
  define((name, body) => {
    // Jest takes a declared parameter for a `done` callback.
    const run = (...[context]: unknown[]): Promise<void> => runCase((onEnd) => body(trialOf(onEnd)), context);
    cases.push({ name: `${group}: ${name}`, run });
  });
  return cases;
}

async function runCase(body: (onEnd: OnEnd) => Promise<void>, context: unknown): Promise<void> {
  const cleanUps: (() => unknown)[] = [];
  const thrown: unknown[] = [];
  const note = (error: unknown): number => thrown.push(error);
  await inTime('The case', () => body((cleanUp) => cleanUps.unshift(cleanUp))).catch(note);
  for (const cleanUp of cleanUps) await inTime('Closing', cleanUp).catch(note);
  for (const error of thrown) if (!(error instanceof Skipped)) throw error;
  const [skipped] = thrown as Skipped[];
  if (skipped && hasMethods(context, 'skip')) (context as { skip(reason: string): void }).skip(skipped.message);
}

async function inTime(subject: string, work: () => unknown): Promise<void> {
  const working = (async () => work())();
  if (!(await endsBy(systemClock, systemClock.elapsed() + CASE_TIMEOUT, working))) {
    const causes = 'A call never resolved, a message never came, or `wake` was not called for it';
    throw new Error(`${subject} did not end within ${formatDuration(CASE_TIMEOUT)}. ${causes}.`);
  }
  await working;
}

export function checkUnderTest(owner: string, underTest: unknown): void {
  if (!hasMethods(underTest, 'setUp')) throw invalidOption(owner, 'it takes an object with a function "setUp"');
}

/** Every line is formatted, so that a fault in logging shows, and none is printed. */
export function contractEnvironment(): Environment {
  return { clock: systemClock, log: pino({ level: 'trace' }, { write() {} }) };
}

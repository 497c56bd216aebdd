import type { Logger } from 'pino';
import type { LongWork } from '../admin/take-out.js';
import type { JsonObject } from '../core/body/json.js';
import { describeError } from '../core/failure.js';

/** Any other could hold a body, if only by mistake. */
const LOGGED_OPTIONS = ['id', 'selector', 'search', 'cause', 'to', 'flow', 'force', 'concurrency', 'fromLine'];
const LONGEST_OPTIONS = 2_000;

/** Logs a change before it is made, in case the process ends during it, and then how it ended. */
export async function logged<T>(
  log: Logger,
  options: JsonObject,
  work: (control: LongWork) => Promise<T>,
  control: LongWork = {},
): Promise<T> {
  const shown = JSON.stringify(options, LOGGED_OPTIONS).slice(0, LONGEST_OPTIONS);
  log.info({ options: shown }, 'an operator makes a change');
  let count: number | undefined;
  const onProgress = (done: number): void => {
    count = done;
    control.onProgress?.(done);
  };
  try {
    const result = await work({ ...control, onProgress });
    log.info({ count: typeof result === 'number' ? result : undefined }, "an operator's change is done");
    return result;
  } catch (error) {
    // Its message may quote a body.
    log.warn({ count, code: describeError(error).code }, "an operator's change failed");
    throw error;
  }
}

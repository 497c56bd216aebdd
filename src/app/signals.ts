const SIGNALS = ['SIGTERM', 'SIGINT'] as const;
/** Lets the code that awaits `stop()` finish, and a process with nothing else to do exit by itself. */
const EXIT_GRACE = 100;

/**
 * Calls `stop` on a signal, and returns a function that stops listening. Repeats are ignored, since `npm` and a terminal
 * each pass on one Ctrl-C, and `stop` has a deadline.
 */
export function stopOnSignals(stop: () => Promise<unknown>): () => void {
  const listener = (signal: NodeJS.Signals): void => {
    // Listening took away the signal's power to end the process. It gets that back, unless others are handling it.
    const raiseAgain = (): unknown => process.listenerCount(signal) === 0 && process.kill(process.pid, signal);
    void stop().finally(() => setTimeout(raiseAgain, EXIT_GRACE).unref());
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}

import timers from 'node:timers';

/** Taken at load, so that a test runner's fake timers do not stop the broker. */
export const { setImmediate, clearImmediate } = timers;

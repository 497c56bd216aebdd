import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** How many of these something still holds, after a full collection. */
export async function countHeld(references: readonly WeakRef<object>[]) {
  await setImmediate(); // A weak reference holds its target until the end of the turn.
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  return references.filter((reference) => reference.deref()).length;
}

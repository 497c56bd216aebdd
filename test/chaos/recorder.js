import { appendFileSync } from 'node:fs';

/**
 * Every process appends to one file, so its order is the order in which things happened. The write is synchronous, so a
 * kill on the next line cannot lose it, and starts a new line, so one that a kill has torn spoils no other.
 */
export function recorderOf(file, by) {
  return (type, fields) => {
    const at = Number(process.hrtime.bigint() / 1000n) / 1000;
    appendFileSync(file, `\n${JSON.stringify({ type, by, at, ...fields })}\n`);
  };
}

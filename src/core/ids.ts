import { hash, randomUUID } from 'node:crypto';

export function randomId(): string {
  return randomUUID();
}

const MAKESHIFT = 'no-id.';

/** For a message that another program sent with no id. It differs at each delivery. */
export function makeshiftId(): string {
  return MAKESHIFT + randomId();
}

export function isMakeshiftId(id: string): boolean {
  return id.startsWith(MAKESHIFT);
}

/** What a handler's sends are derived from: the queue or subscription it consumes, and the message it was given. */
export interface Lineage {
  readonly source: string;
  readonly id: string;
  readonly replayCount: number;
}

/** The same on every attempt and in every process, so that a receiver can tell a repeat. Part of the wire format. */
export function derivedId({ source, id, replayCount }: Lineage, target: string, index: number): string {
  return hash('sha256', `${source}\0${id}\0${replayCount}\0${target}\0${index}`, 'hex').slice(0, 32);
}

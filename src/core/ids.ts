import { hash, randomUUID } from 'node:crypto';

export function randomId(): string {
  return randomUUID();
}

let prefix = { time: -1, text: '' };

/** A version 7 UUID: random, but for the time in front, which keeps the index of a receiver's database compact. */
export function timedId(time: number): string {
  if (prefix.time !== time) {
    const hex = time.toString(16).padStart(12, '0');
    prefix = { time, text: `${hex.slice(0, 8)}-${hex.slice(8)}-7` };
  }
  return prefix.text + randomUUID().slice(15);
}

/** The milliseconds in an id that looks like a version 7 UUID. */
export function timeInId(id: string): number | undefined {
  if (id.length !== 36 || id[14] !== '7') return undefined;
  return Number.parseInt(id.slice(0, 8), 16) * 0x10000 + Number.parseInt(id.slice(9, 13), 16);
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

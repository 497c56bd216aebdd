import type { Channel } from 'amqplib';
import { DUE, delayLevel, QUORUM, SAFE_DEAD_LETTERS } from './layout.js';
import type { PublishOptions } from './wire.js';

/*
 * Delays with no plugin. Level n is a queue that holds each message for 2^n ticks, so no message waits behind a slower
 * one. A message has a header for each bit of its delay. It enters at its highest, and each level's exchange either
 * queues it or passes it to the level below.
 */

const TICK = 50;
/** The broker takes no time to live over ten years. */
const LEVELS = 33;
export const LONGEST_DELAY: number = (2 ** LEVELS - 1) * TICK;

/** Rounded up, so that nothing is early. */
export function ticksUntil(due: number | undefined, now: number): number {
  return due === undefined ? 0 : Math.max(Math.ceil((due - now) / TICK), 0);
}

export function levelsFor(ticks: number): number {
  return ticks === 0 ? 0 : ticks.toString(2).length;
}

function headerOf(level: number): string {
  return `beanpost-wait-${level}`;
}

/** Sets the headers for a delay, and returns the exchange to publish to. */
export function enterDelay(ticks: number, options: PublishOptions): string {
  const headers = { ...options.headers };
  const levels = levelsFor(ticks);
  options.headers = headers;
  for (let level = 0; level < levels; level++)
    if (Math.floor(ticks / 2 ** level) % 2 === 1) headers[headerOf(level)] = true;
  return delayLevel(levels - 1);
}

export async function declareLevel(channel: Channel, level: number): Promise<void> {
  const name = delayLevel(level);
  const below = level === 0 ? DUE : delayLevel(level - 1);
  await channel.assertExchange(name, 'headers', { alternateExchange: below });
  await channel.assertQueue(name, {
    arguments: { ...QUORUM, ...SAFE_DEAD_LETTERS, 'x-message-ttl': TICK * 2 ** level, 'x-dead-letter-exchange': below },
  });
  await channel.bindQueue(name, name, '', { 'x-match': 'all', [headerOf(level)]: true });
}

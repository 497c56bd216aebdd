// Judges a recorded history. It knows the promises, and nothing of how they are kept.
import { content, duplicate, identity, leftovers, loss } from './delivery.js';
import type { Event } from './events.js';
import { attempts, instances, parking, replies, timing } from './failures.js';
import { History } from './history.js';
import { deadlines, survival } from './liveness.js';
import { order, overlap } from './order.js';
import { atomicity, rollback, rows } from './transactions.js';

export const checks = {
  loss,
  leftovers,
  duplicate,
  identity,
  content,
  rollback,
  atomicity,
  rows,
  parking,
  attempts,
  timing,
  instances,
  replies,
  order,
  overlap,
  deadlines,
  survival,
};

export type CheckName = keyof typeof checks;

export interface Violation {
  readonly check: CheckName;
  readonly text: string;
}

export function check(events: readonly Event[], names = Object.keys(checks) as CheckName[]): Violation[] {
  const history = new History(events);
  return names.flatMap((name) => [...checks[name](history)].map((text) => ({ check: name, text })));
}

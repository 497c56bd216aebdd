import { z } from 'zod';
import { type Destination, destinationOption } from '../destination.js';
import { type Duration, duration } from '../duration.js';
import { invalidOption, optionsOf, parseOptions, suggest, valueThat, wholeNumber } from '../options.js';

/** The points that concern one message, and so can be limited to a destination. */
const MESSAGE_POINTS = ['send', 'deliver', 'onMessage', 'acknowledge'] as const;

export const FAULT_POINTS = [
  'connect',
  ...MESSAGE_POINTS,
  'begin',
  'prepare',
  'commit',
  'rollback',
  'recover',
  'afterPrepare',
  'afterDatabaseCommit',
  'afterBrokerCommit',
  'afterCleanUp',
] as const;

export const FAULT_ACTIONS = ['throw', 'drop', 'pause', 'kill'] as const;

export type FaultPoint = (typeof FAULT_POINTS)[number];
export type FaultAction = (typeof FAULT_ACTIONS)[number];

export interface FaultOptions {
  /** The first call that it can fire on, counted from its injection. Default: 1. */
  readonly nth?: number | undefined;
  /** From 0 to 1: how likely each call is to fire it. Default: certain. */
  readonly chance?: number | undefined;
  /** With `chance`. The same seed picks the same calls. Default: 0. */
  readonly seed?: number | undefined;
  /** The most firings, which may be `Infinity`. Default: 1, or no limit with `chance`. */
  readonly times?: number | undefined;
  /** Count only the calls for this queue, topic or subscription. Default: all. */
  readonly destination?: Destination | string | undefined;
  /** For `pause`: when it ends by itself. Default: never. */
  readonly duration?: Duration | undefined;
  /** For `throw`. Default: what a real failure at that point raises. */
  readonly error?: Error | undefined;
}

const CHANCE = { error: 'must be a number from 0 to 1' };

const faultOptions = optionsOf({
  nth: wholeNumber(1).default(1),
  chance: z.number(CHANCE).min(0, CHANCE).max(1, CHANCE).optional(),
  seed: wholeNumber(0).optional(),
  times: valueThat<number>(
    (value) => value === Number.POSITIVE_INFINITY || (Number.isInteger(value) && (value as number) >= 1),
    'a whole number of 1 or more, or Infinity',
  ).optional(),
  destination: z
    .union([z.string().min(1), destinationOption.transform(({ name }) => name)], {
      error: 'must be a destination or its name',
    })
    .optional(),
  duration: duration.optional(),
  error: valueThat<Error>((value) => typeof value === 'object' && value !== null, 'an Error').optional(),
});

export interface FaultPlan extends z.output<typeof faultOptions> {
  readonly point: FaultPoint;
  readonly action: FaultAction;
}

export function planFault(owner: string, point: string, action: string, options: unknown): FaultPlan {
  const plan = {
    point: choose(owner, 'point', point, FAULT_POINTS),
    action: choose(owner, 'action', action, FAULT_ACTIONS),
    ...parseOptions(owner, faultOptions, options),
  };
  const requireFor = (option: keyof FaultOptions, isMet: boolean, need: string): void => {
    if (plan[option] !== undefined && !isMet) throw invalidOption(owner, `option "${option}" is only for ${need}`);
  };
  requireFor('seed', plan.chance !== undefined, 'a fault with a "chance"');
  requireFor('duration', plan.action === 'pause', 'the action "pause"');
  requireFor('error', plan.action === 'throw', 'the action "throw"');
  requireFor(
    'destination',
    MESSAGE_POINTS.some((each) => each === plan.point),
    `the points ${MESSAGE_POINTS.join(', ')}`,
  );
  return plan;
}

function choose<Name extends string>(owner: string, kind: string, given: unknown, known: readonly Name[]): Name {
  const name = String(given);
  const found = known.find((each) => each.toLowerCase() === name.toLowerCase());
  if (found) return found;
  throw invalidOption(owner, `there is no ${kind} "${name}" (${suggest(name, known)})`);
}

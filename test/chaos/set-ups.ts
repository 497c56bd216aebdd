import type { Traits } from './checker/events.js';

export type Role = 'sender' | 'worker' | 'bridge' | 'broker';

export interface SetUp {
  readonly name: string;
  /** Where the messages are. */
  readonly store: 'memory' | 'file' | 'postgres' | 'rabbitmq';
  /** The processes, by name. If one is the `broker`, the others reach it with the remote provider. */
  readonly members: Readonly<Record<string, readonly Role[]>>;
  readonly hasTwoPhases: boolean;
  /** One process at a time owns the store and does everything, while the other waits. */
  readonly hasStandby?: boolean;
  readonly traits: Traits;
}

const redelivery = { attempts: 5, retryDelay: 15 };
const alone = {
  members: { app: ['sender', 'worker', 'bridge'] },
  traits: { ...redelivery, isAtomic: true, canOverlap: false },
} as const;
const clients = { sender: ['sender'], first: ['worker', 'bridge'], second: ['worker'] } as const;

export const setUps: readonly SetUp[] = [
  { name: 'memory', store: 'memory', hasTwoPhases: false, ...alone },
  { name: 'file', store: 'file', hasTwoPhases: true, ...alone },
  { name: 'postgres', store: 'postgres', hasTwoPhases: true, ...alone },
  {
    name: 'standby',
    store: 'postgres',
    hasTwoPhases: true,
    hasStandby: true,
    members: { first: alone.members.app, second: alone.members.app },
    traits: { ...alone.traits, canOverlap: true },
  },
  {
    name: 'rabbitmq',
    store: 'rabbitmq',
    hasTwoPhases: false,
    members: clients,
    traits: { ...redelivery, isAtomic: false, canOverlap: true },
  },
  {
    name: 'remote',
    store: 'file',
    hasTwoPhases: false,
    members: { broker: ['broker'], ...clients },
    traits: { ...alone.traits, canOverlap: true },
  },
];

export function setUpNamed(name: string) {
  const setUp = setUps.find((each) => each.name === name);
  if (!setUp)
    throw new Error(`There is no set-up "${name}". Choose from: ${setUps.map(({ name }) => name).join(', ')}.`);
  return setUp;
}

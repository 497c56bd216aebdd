import { z } from 'zod';
import { hasMethods, valueThat } from '../core/options.js';
import type { OutboxResource } from './outbox.js';

/** One resource's share of one transaction. Each call needs a deadline of its own. */
export interface Branch {
  /** Once this resolves, the work survives a crash, and can still be committed or rolled back by its id. */
  prepare(): Promise<void>;
  /** The second phase or, if `prepare` was not called, the only one. */
  commit(): Promise<void>;
  /** May come at any time: while the work is still running, or after `prepare` has failed. */
  rollback(): Promise<void>;
  /** Frees what a prepared branch holds, and leaves it in doubt for the next start. */
  abandon?(): void;
  /** For fault injection: cuts its connection as a network fault would. Without it, a drop is a throw. */
  dropConnection?(): void;
}

export interface BranchOptions {
  /** Unique, and under 200 characters, all of which are letters, digits, dots and hyphens. */
  readonly id: string;
  /** After this many milliseconds the transaction is rolled back. */
  readonly timeout: number;
}

/** Something that commits together with the built-in broker, in two phases. */
export interface TwoPhaseResource<B extends Branch = Branch> {
  /** Rejects if it cannot take part. Resolves to a name that is the same in every run, and no other resource's. */
  open(): Promise<string>;
  begin(options: BranchOptions): Promise<B>;
  /** The ids of its prepared branches that start with `prefix`. */
  recover(prefix: string): Promise<string[]>;
  /** For a branch that `recover` has listed. One that has gone since is no error. */
  commit(id: string): Promise<void>;
  rollback(id: string): Promise<void>;
}

export type Participant = TwoPhaseResource | OutboxResource;

export const PARTICIPANT: unique symbol = Symbol('beanpost.participant');

/** What `resources` takes: the result of `postgres(pool)`, or a two-phase resource of your own. */
export type Resource = TwoPhaseResource | { readonly [PARTICIPANT]: unknown };

export function participantOf(resource: Resource): Participant {
  return PARTICIPANT in resource ? (resource[PARTICIPANT] as Participant) : resource;
}

export function hasOutbox(participant: Participant | undefined): participant is OutboxResource {
  return participant !== undefined && 'outbox' in participant;
}

const resource = valueThat<Resource>(
  (value) => PARTICIPANT in Object(value) || hasMethods(value, 'open', 'begin', 'recover', 'commit', 'rollback'),
  'made by postgres(pool), or a two-phase resource with open, begin, recover, commit and rollback',
);

export const resourceList: z.ZodType<Participant[]> = z
  .array(resource, { error: 'must be a list of resources' })
  .transform((resources) => [...new Set(resources.map(participantOf))]);

/** The resources of one transaction. */
export const resourcesOption: z.ZodType<Participant[]> = resourceList.refine(
  (participants) => participants.length < 2 || !participants.some(hasOutbox),
  {
    error:
      'can have only one resource, unless all are two-phase; for PostgreSQL, use postgres(pool, { twoPhase: true })',
  },
);

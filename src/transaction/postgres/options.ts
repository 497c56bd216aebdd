import type { z } from 'zod';
import { type Duration, positiveDuration } from '../../core/duration.js';
import { flag, oneOf, optionsOf } from '../../core/options.js';
import { schemaName } from '../../core/sql.js';

export interface PostgresOptions {
  /** Use prepared transactions in place of the inbox and outbox. Needs the built-in provider. Default: `false`. */
  readonly twoPhase?: boolean | undefined;
  /** Where beanpost's tables are. Default: `'beanpost'`. */
  readonly schema?: string | undefined;
  /** With `false`, your own migrations create them, from `postgresTables()`. Default: `true`. */
  readonly createTables?: boolean | undefined;
  /** Default: the database's. */
  readonly isolation?: 'read committed' | 'repeatable read' | 'serializable' | undefined;
  /** How long a handled message is remembered. A repeat that comes later is handled again. Default: `'30d'`. */
  readonly inboxRetention?: Duration | undefined;
  /** How often to look for messages that a crashed process has left in the outbox. Default: `'5s'`. */
  readonly pollInterval?: Duration | undefined;
}

export const schemaOption: z.ZodType<string> = schemaName.default('beanpost');

export const postgresOptions = optionsOf({
  twoPhase: flag.default(false),
  schema: schemaOption,
  createTables: flag.default(true),
  isolation: oneOf('read committed', 'repeatable read', 'serializable').optional(),
  inboxRetention: positiveDuration.default(30 * 24 * 60 * 60 * 1000),
  pollInterval: positiveDuration.default(5_000),
});

export type Settings = z.output<typeof postgresOptions>;

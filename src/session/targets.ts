import type { Spec } from '../core/destination-spec.js';
import type { SendDefinition } from './compose.js';
import type { Link } from './link.js';

export interface Target {
  readonly definition: SendDefinition;
  readonly link: Link;
}

/** What an app knows of its destinations. */
export interface Targets {
  /** Throws if it is no destination, or disagrees with another of the same name. */
  of(owner: string, destination: unknown): Target;
  /** Declares a destination on its provider. One that is refused is not remembered. */
  declare(target: Target): Promise<void>;
  /** The same for a consumer, with the subscription that it reads. Then `open` makes the consumer. */
  consume(target: Target, source: Spec, noLocal: boolean | undefined, open: () => Promise<void>): Promise<void>;
  /** For a destination or subscription that has been deleted, so that its name can be declared anew. */
  forget(link: Link, name: string): void;
}

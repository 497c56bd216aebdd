import type { DestinationDefinition } from '../core/destination.js';
import type { Envelope } from '../core/message.js';
import type { Outgoing, Stats } from '../provider/provider.js';
import type { Link } from '../session/link.js';

/** One provider, and the destinations that the app knows on it. */
export interface AdminTarget {
  readonly link: Link;
  /** By the name of the destination, and of each subscription to it. */
  readonly definitions: ReadonlyMap<string, DestinationDefinition>;
}

/** What a caller may reach beyond the destination that it names. Each check throws `ACCESS_REFUSED`. */
export interface Clearance {
  sees(name: string): boolean;
  /** Whether it may put there a message that is stored already, as a move or a replay does. */
  checkMove(name: string): void;
  /** For a message whose headers the caller wrote. */
  checkSend(outgoing: Outgoing): void;
}

/** The destination that an operation is about. */
export interface Found extends AdminTarget {
  readonly name: string;
  readonly kind: Stats['kind'];
  /** `undefined` for a destination that the app knows of, but that has had no message yet. */
  readonly stats: Stats | undefined;
  /** What the caller passed, or else what the app knows by that name. */
  readonly definition: DestinationDefinition | undefined;
  /** `undefined` for the app's own code, which may do everything. */
  readonly clearance: Clearance | undefined;
}

/** A subscription that no bean of this app reads still has its topic's schema. */
export function definitionNamed(
  { definitions }: AdminTarget,
  name: string,
  kind: Stats['kind'] | undefined,
): DestinationDefinition | undefined {
  const known = definitions.get(name);
  if (known || kind !== 'subscription') return known;
  const topics = [...definitions.values()].filter((each) => each.kind === 'topic' && name.startsWith(`${each.name}.`));
  return topics.sort((a, b) => b.name.length - a.name.length)[0];
}

/** A parked message is in the format of the destination where it failed. */
export function formatOf(found: Found, { failure }: Envelope): DestinationDefinition | undefined {
  return (failure && definitionNamed(found, failure.origin, 'subscription')) ?? found.definition;
}

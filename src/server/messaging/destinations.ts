import { Admin } from '../../admin/admin.js';
import type { Found } from '../../admin/target.js';
import { BodyFormat } from '../../core/body/body-format.js';
import { type Destination, DestinationDefinition } from '../../core/destination.js';
import { subscriptionSpec } from '../../core/destination-spec.js';
import { BeanpostError, hasCode } from '../../core/errors.js';
import { LIMITS } from '../../core/limits.js';
import type { SendDefinition } from '../../session/compose.js';
import { type CheckedSourceOptions, readingOf, sourceOf } from '../../session/source.js';
import type { Caller } from '../caller.js';
import { badRequest } from '../requests.js';
import type { Wanted } from './tap.js';

type Kind = 'queue' | 'topic';

/** What a call's name stands for. One that does not exist yet is of `kind`, or else a queue. */
export async function findOrMake({ admin }: Caller, name: string, kind: Kind | undefined): Promise<Found> {
  const found = await Admin.find(admin, name).catch((error: unknown) => {
    if (!hasCode(error, 'UNKNOWN_DESTINATION')) throw error;
    return Admin.find(admin, referenceTo(kind ?? 'queue', name));
  });
  if (kind === undefined || kind === found.kind) return found;
  throw new BeanpostError('DESTINATION_CONFLICT', `"${name}" is a ${found.kind}, not a ${kind}.`);
}

export async function referenceFor(caller: Caller, name: string, wanted: Kind | undefined): Promise<Destination> {
  const { kind, definition } = await findOrMake(caller, name, wanted);
  if (kind === 'subscription') throw badRequest(`"${name}" is a subscription; send to its topic`);
  return (definition as Destination | undefined) ?? referenceTo(kind, name);
}

function referenceTo(kind: Kind, name: string): Destination {
  return new DestinationDefinition(kind, name) as unknown as Destination;
}

export async function wantedBy(caller: Caller, name: string, options: CheckedSourceOptions): Promise<Wanted> {
  const { subscription } = options;
  if (subscription !== undefined)
    caller.requireSubscription(subscriptionSpec({ kind: 'topic', name }, subscription, true));
  const found = await findOrMake(caller, name, subscription === undefined ? undefined : 'topic');
  if (found.kind !== 'queue' && subscription === undefined)
    throw badRequest(`"${name}" is a ${found.kind}; receive from the topic, with "?subscription=<name>"`);
  const definition = definitionToRead(found);
  const spec = sourceOf('The request', definition, options);
  return { found, definition, spec, source: readingOf(spec, options) };
}

/** An app that does not know a destination cannot judge its bodies, so it parks none for their size or form. */
function definitionToRead({ name, kind, definition, definitions }: Found): SendDefinition {
  if (definition && definitions.has(name)) return definition;
  const bare = new DestinationDefinition(kind as Kind, name, { maxBodySize: LIMITS.bodySize });
  return { ...bare, body: new BodyFormat(bare.label, 'body', { ...bare.body.settings, lenient: true }) };
}

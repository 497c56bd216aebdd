import type { OutgoingBody } from '../core/body/body-format.js';
import { DestinationDefinition } from '../core/destination.js';
import { hasSettings } from '../core/destination-spec.js';
import type { EncodedBody } from '../core/message.js';
import { invalidOption } from '../core/options.js';
import type { SendDefinition } from '../session/compose.js';
import type { CheckedMessageOptions } from '../session/send-options.js';
import { acceptBody, labelFor } from './given-body.js';
import type { Found } from './target.js';

/** What a send or a request needs, for a body that is already encoded. Throws if the destination refuses it. */
export function rawSendTo<Options extends CheckedMessageOptions>(
  owner: string,
  { link, name, kind, definition, definitions }: Found,
  { payload, contentType }: EncodedBody,
  options: Options,
): { readonly definition: SendDefinition; readonly body: OutgoingBody; readonly options: Options } {
  if (kind === 'subscription') throw invalidOption(owner, `"${name}" is a subscription; send to its topic`);
  if (link.provider.pauses.refusesSendsTo(name)) throw link.provider.pauses.refusal(name);
  const known = definition ?? new DestinationDefinition(kind, name);
  const body = acceptBody(known, { payload, contentType: contentType ?? labelFor(known, payload) });
  if (definitions.has(name) || hasSettings(known.spec)) return { definition: known, body, options };
  // Without its definition, whether it has units of order is the sender's to know.
  return {
    definition: { ...known, unitOf: () => options.unitOfOrder },
    body,
    options: { ...options, unitOfOrder: undefined },
  };
}

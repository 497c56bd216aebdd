import type { OutgoingBody } from '../core/body/body-format.js';
import { DestinationDefinition } from '../core/destination.js';
import type { Payload } from '../core/message.js';
import { invalidOption } from '../core/options.js';
import type { SendDefinition } from '../session/compose.js';
import { acceptBody, labelFor } from './given-body.js';
import type { Found } from './target.js';

/** What a send or a request needs, for a body that is already encoded. Throws if the destination refuses it. */
export function rawSendTo(
  owner: string,
  { link, name, kind, definition }: Found,
  payload: Payload,
  contentType: string | undefined,
): { readonly definition: SendDefinition; readonly body: OutgoingBody } {
  if (kind === 'subscription') throw invalidOption(owner, `"${name}" is a subscription; send to its topic`);
  if (link.provider.pauses.refusesSendsTo(name)) throw link.provider.pauses.refusal(name);
  const known = definition ?? new DestinationDefinition(kind, name);
  const body = acceptBody(known, { payload, contentType: contentType ?? labelFor(known, payload) });
  return { definition: known, body };
}

import { rawSendTo } from '../../admin/raw-send.js';
import type { Found } from '../../admin/target.js';
import { BodyFormat, type OutgoingBody } from '../../core/body/body-format.js';
import { BeanpostError } from '../../core/errors.js';
import type { EncodedBody } from '../../core/message.js';
import type { Messaging } from '../../session/messaging.js';
import type { CheckedGatherOptions } from '../../session/send-options.js';
import { badRequest } from '../requests.js';

/** Lets the requester carry bodies as they were written, in both directions. */
class Verbatim extends BodyFormat {
  override encode(body: unknown): OutgoingBody {
    return body as OutgoingBody;
  }

  /** A codec's protocol may tell of a failure in the reply's body. */
  override decode(body: EncodedBody): EncodedBody {
    if (this.settings.schema || this.settings.codec) super.decode(body);
    return body;
  }
}

export async function rawRequest(
  { requester }: Messaging,
  found: Found,
  given: EncodedBody,
  headers: CheckedGatherOptions,
): Promise<EncodedBody> {
  if (found.kind !== 'queue') throw badRequest(`"${found.name}" is a ${found.kind}, and a request goes to a queue`);
  const { definition, body, options } = rawSendTo('The request', found, given, headers);
  const verbatim = new Verbatim(definition.label, 'reply', definition.reply.settings);
  const replying = requester.call(found.link, { ...definition, body: verbatim, reply: verbatim }, body, options);
  return (replying as Promise<EncodedBody>).catch((cause: unknown) => {
    // The caller's own body was accepted above, so this is no fault of the caller's.
    if (!(cause instanceof BeanpostError && cause.code === 'INVALID_BODY')) throw cause;
    throw new BeanpostError('REQUEST_FAILED', cause.message, { cause });
  });
}

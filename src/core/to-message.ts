import { partHeadersOf } from './body/parts.js';
import type { Envelope, Message } from './message.js';

export function toMessage<Body>(envelope: Envelope, body: Body, deliveryCount: number): Message<Body> {
  return {
    id: envelope.id,
    body,
    properties: { ...envelope.properties },
    type: envelope.type,
    correlationId: envelope.correlationId,
    replyTo: envelope.replyTo,
    priority: envelope.priority,
    timestamp: envelope.timestamp,
    expiration: envelope.expiration,
    persistent: envelope.persistent,
    unitOfOrder: envelope.unitOfOrder,
    unitOfWork: envelope.unitOfWork && { ...envelope.unitOfWork },
    contentType: envelope.contentType,
    deliveryCount,
    redelivered: deliveryCount > 1,
    failure: envelope.failure && structuredClone(envelope.failure),
    parts: partHeadersOf(envelope),
  };
}

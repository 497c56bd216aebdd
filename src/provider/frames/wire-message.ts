import { JSON_TYPE } from '../../core/body/codec.js';
import { createEnvelope, DEFAULT_PRIORITY, type Envelope, type Payload } from '../../core/message.js';
import type { FrameWriter } from './frame.js';

/* A message is four cells: its id, its timestamp, its body, and the JSON of its other headers. */

export type WireHeaders = Partial<Omit<Envelope, 'id' | 'timestamp' | 'payload'>>;

const PLAIN: WireHeaders = { contentType: JSON_TYPE };

/** A JSON message with no other header, as most are, has none on the wire. */
export function headersCell(frame: FrameWriter, envelope: Envelope): number | null {
  const { contentType, compression, properties, type, correlationId, replyTo, priority, expiration } = envelope;
  const { persistent, unitOfOrder, unitOfWork, replayCount, firstError, failure, via, replyPath } = envelope;
  const common = properties ?? type ?? correlationId ?? replyTo ?? expiration ?? unitOfOrder;
  const some = common ?? unitOfWork ?? compression ?? firstError ?? failure ?? via ?? replyPath;
  const isUsual = contentType === JSON_TYPE && priority === DEFAULT_PRIORITY && persistent && replayCount === 0;
  if (some === undefined && isUsual) return null;
  const headers: { [Name in keyof Required<WireHeaders>]: WireHeaders[Name] | undefined } = {
    contentType,
    compression,
    properties,
    type,
    correlationId,
    replyTo,
    priority: priority === DEFAULT_PRIORITY ? undefined : priority,
    expiration,
    persistent: persistent && undefined,
    unitOfOrder,
    unitOfWork,
    replayCount: replayCount || undefined,
    firstError,
    failure,
    via,
    replyPath,
  };
  return frame.json(headers);
}

export function envelopeOf(id: string, timestamp: number, payload: Payload, headers: WireHeaders = PLAIN): Envelope {
  const { contentType, compression } = headers;
  return createEnvelope(id, timestamp, { payload, contentType, compression }, headers);
}

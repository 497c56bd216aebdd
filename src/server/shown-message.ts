import { isUtf8 } from 'node:buffer';
import type { BrowsedMessage } from '../admin/browsed.js';
import { BYTES_TYPE } from '../core/body/codec.js';

/** A message as the API gives it, with the start of its body as `text` or, if that is not UTF-8, as `base64`. */
export interface ShownMessage extends Omit<BrowsedMessage, 'body' | 'bytes' | 'parts'> {
  readonly text?: string;
  readonly base64?: string;
  readonly truncated: boolean;
  /** How many parts a gathered unit of work has. */
  readonly parts: number | undefined;
}

export function isText(bytes: Buffer, contentType: string | undefined): boolean {
  return contentType !== BYTES_TYPE && isUtf8(bytes);
}

export function show(message: BrowsedMessage, maxBytes: number): ShownMessage {
  const { bytes, parts } = message;
  // Spreading the message would decode its body.
  const names = Object.keys(message).filter((name) => name !== 'body' && name !== 'bytes') as (keyof BrowsedMessage)[];
  const headers = Object.fromEntries(names.map((name) => [name, message[name]])) as unknown as BrowsedMessage;
  const start = bytes.subarray(0, maxBytes);
  // As a stream, the decoder leaves out a character that the cut has split.
  const body = isText(bytes, message.contentType)
    ? { text: new TextDecoder('utf-8', { ignoreBOM: true }).decode(start, { stream: true }) }
    : { base64: start.toString('base64') };
  return { ...headers, ...body, parts: parts?.length, truncated: start.length < bytes.length };
}

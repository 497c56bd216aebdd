import { timedId } from '../../core/ids.js';
import { type Envelope, payloadBytes } from '../../core/message.js';
import { envelopeOf } from './rig.js';

const error = { name: 'TypeError', message: 'naïve\n"quoted"', code: 'E1', stack: 'TypeError\n    at here' };
const everyByte = Uint8Array.from({ length: 256 }, (_, byte) => byte);

/** Between them, every field and every kind of payload. */
export const samples: readonly Envelope[] = [
  envelopeOf('every field', {
    payload: '{"total":12.5}',
    contentType: 'application/json',
    timestamp: 1_712_345_678_901,
    properties: {
      text: 'é🫘',
      empty: '',
      digits: '007',
      whole: 2 ** 53 - 1,
      part: -0.1,
      huge: -1e300,
      yes: true,
      no: false,
    },
    type: 'order.placed',
    correlationId: 'c-1',
    replyTo: 'replies',
    priority: 9,
    expiration: 4_102_444_800_123,
    unitOfOrder: '0042',
    replayCount: 3,
    via: ['0123456789abcdef'],
    replyPath: ['answers', 'beanpost.replies.1'],
    firstError: error,
    failure: { reason: 'error', origin: 'a.b', attempts: 4, timestamp: 1_712_345_678_999, error, firstError: error },
  }),
  envelopeOf(timedId(1_712_345_678_901), { timestamp: 1_712_345_678_901 }),
  envelopeOf(timedId(1_712_345_678_902), { timestamp: 1_712_345_678_000 }),
  envelopeOf('bare JSON', { payload: 'null', contentType: 'application/json' }),
  envelopeOf('replayed JSON', { payload: '1', contentType: 'application/json', replayCount: 1 }),
  envelopeOf('no content type', { contentType: undefined, priority: 0 }),
  envelopeOf('empty text', { payload: '' }),
  envelopeOf('awkward text', { payload: '\uFEFFa\0b\r\n🫘' }),
  envelopeOf('007', { payload: '1.50' }),
  envelopeOf('🫘 id', { properties: { constructor: 'x', 'with space': 1 } }),
  envelopeOf('empty bytes', { payload: new Uint8Array(0), contentType: 'application/octet-stream' }),
  envelopeOf('every byte', { payload: everyByte, contentType: 'application/octet-stream' }),
  envelopeOf('a view of bytes', { payload: everyByte.subarray(200, 210), contentType: 'image/png' }),
  envelopeOf('a pooled buffer', { payload: Buffer.from('ff00fe', 'hex'), contentType: 'image/png' }),
  envelopeOf('large', { payload: 'é'.repeat(300_000) }),
];

/** By id, with each payload as its bytes, since text may come back in either form. */
export function comparable(envelopes: readonly Envelope[]): Envelope[] {
  return envelopes
    .map((envelope) => ({ ...envelope, payload: payloadBytes(envelope.payload).toString('base64') }))
    .sort((a, b) => (a.id < b.id ? -1 : 1));
}

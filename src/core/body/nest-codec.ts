import { isDeepStrictEqual } from 'node:util';
import { BeanpostError } from '../errors.js';
import { describeError } from '../failure.js';
import { randomId } from '../ids.js';
import { LIMITS } from '../limits.js';
import { optionsOf, parseOptions, valueThat } from '../options.js';
import { BodyFault } from './body-fault.js';
import { type Codec, decodeAs, JSON_TYPE } from './codec.js';
import { isPlainJson, isPlainObject, type JsonObject, stringifyExactly } from './json.js';

export interface NestCodecOptions {
  /**
   * The one pattern of this queue. Bodies are then the packets' `data`, and a packet with another pattern is parked.
   * Default: any pattern, with `{ pattern, data }` as the body.
   */
  readonly pattern?: string | number | Readonly<Record<string, unknown>> | undefined;
}

const nestOptions = optionsOf({
  pattern: valueThat<string | number | JsonObject>(
    (value) => typeof value === 'string' || Number.isFinite(value) || isPlainObject(value),
    'text, a number or an object',
  ).optional(),
});

/** Speaks the envelope of `@nestjs/microservices`: events, requests, replies and errors, in both directions. */
export function nestCodec(options: NestCodecOptions = {}): Codec {
  const { pattern } = parseOptions('nestCodec()', nestOptions, options);
  return {
    contentType: JSON_TYPE,
    encode(body, { expectsReply }) {
      const packet = pattern === undefined ? body : { pattern, data: body };
      if (!isPlainObject(packet) || packet.pattern === undefined) {
        throw new BodyFault('must be { pattern, data }, unless the codec is given a pattern');
      }
      // Nest takes a packet with no id for an event.
      return toJson({ pattern: packet.pattern, data: packet.data, id: expectsReply ? randomId() : undefined });
    },
    decode(bytes, contentType) {
      const packet = decodeAs('json', { payload: bytes, contentType });
      if (!isPlainObject(packet) || packet.pattern === undefined)
        throw new BodyFault('is not a NestJS packet: it has no pattern');
      if (pattern === undefined) return { pattern: packet.pattern, data: packet.data };
      if (isDeepStrictEqual(packet.pattern, pattern)) return packet.data;
      throw new BodyFault(
        `has the pattern ${JSON.stringify(packet.pattern).slice(0, 100)}, which nothing here handles`,
      );
    },
    replies: {
      encode: (response) => toJson({ response, isDisposed: true }),
      encodeFailure: ({ message, code }) => toJson({ err: { status: 'error', message, code }, isDisposed: true }),
      decode(bytes, contentType) {
        const packet = decodeAs('json', { payload: bytes, contentType });
        if (!isPlainObject(packet) || !['response', 'err', 'isDisposed'].some((key) => key in packet)) return packet;
        if (packet.err === undefined || packet.err === null) return packet.response;
        // An `RpcException` can hold any object, which is passed on whole.
        const cause = packet.err;
        const hasText = typeof cause === 'string' || (isPlainObject(cause) && typeof cause.message === 'string');
        const { message } = describeError(hasText ? cause : JSON.stringify(cause));
        throw new BeanpostError('REQUEST_FAILED', `The NestJS service failed: ${message}`, { cause });
      },
    },
  };
}

function toJson(packet: JsonObject): string {
  return isPlainJson(packet, LIMITS.bodySize) ? JSON.stringify(packet) : stringifyExactly(packet);
}

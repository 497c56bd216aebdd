import { describe, expect, it } from 'vitest';
import { backoffDelay } from '../../src/core/backoff.js';
import { temporaryName } from '../../src/core/destination-spec.js';
import { createEnvelope, type Envelope } from '../../src/core/message.js';
import { afterFailure } from '../../src/session/outcome.js';

function delivery(attempts: number, headers: Partial<Envelope> = {}) {
  return { attempts, envelope: createEnvelope('id', 0, { payload: '', contentType: undefined }, headers) };
}

describe('afterFailure', () => {
  const fixed = { attempts: 3, delay: 100, maxDelay: 100 };

  it.each([
    ['error', 0, { kind: 'retry', attempts: 1, delay: 100 }],
    ['error', 1, { kind: 'retry', attempts: 2, delay: 100 }],
    ['error', 2, { kind: 'park', attempts: 3 }],
    ['error', 7, { kind: 'park', attempts: 8 }],
    ['business', 0, { kind: 'park', attempts: 1 }],
    ['invalid', 0, { kind: 'park', attempts: 1 }],
    ['crash', 3, { kind: 'park', attempts: 3 }],
  ] as const)('follows %s after %i of 3 attempts with %o', (reason, attempts, outcome) => {
    expect(afterFailure(reason, delivery(attempts), fixed, 0)).toEqual(outcome);
  });

  it.each([
    ['parks a request whose caller would be gone by the retry', temporaryName(), 100, 'park'],
    ['retries a request whose caller will still be waiting', temporaryName(), 101, 'retry'],
    ['leaves any other message to expire', 'replies', 100, 'retry'],
  ])('%s', (_, replyTo, expiration, kind) => {
    expect(afterFailure('error', delivery(0, { replyTo, expiration }), fixed, 0).kind).toBe(kind);
  });
});

describe('backoffDelay', () => {
  it.each([
    [1, 1_000, 1_200],
    [2, 2_000, 2_400],
    [8, 128_000, 153_600],
    [9, 250_000, 300_000],
    [5_000, 250_000, 300_000],
  ])('waits, after failure %i, from %i to %i ms', (failures, least, most) => {
    const backoff = { delay: 1_000, maxDelay: 300_000 };
    expect([0, 1].map((random) => backoffDelay(backoff, failures, random))).toEqual([least, most]);
  });

  it('keeps a delay of zero at zero, however many failures there were', () => {
    expect(backoffDelay({ delay: 0, maxDelay: 1_000 }, 5_000, 1)).toBe(0);
  });
});

import { BusinessError } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { describeError } from '../../src/core/failure.js';

describe('describeError', () => {
  it('keeps the name, message, code, stack and causes', () => {
    const details = describeError(new BusinessError('no stock', { code: 'STOCK', cause: new TypeError('inner') }));
    expect(details).toMatchObject({ name: 'BusinessError', message: 'no stock', code: 'STOCK' });
    expect(details.stack).toMatch(/describe-error\.test\.ts[\s\S]*Caused by TypeError: inner/);
  });

  it.each([
    [null, 'null was thrown'],
    [undefined, 'undefined was thrown'],
    [5n, '5n was thrown'],
    [Symbol('s'), 'Symbol(s) was thrown'],
    ['text', 'text'],
    [{ password: 'hunter2' }, '[Object] was thrown'],
  ])('describes %o', (thrown, message) => expect(describeError(thrown)).toEqual({ name: 'Error', message }));

  it('survives a value that throws when it is read', () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    expect(describeError(proxy).message).toBe('an unreadable value was thrown');
  });

  it('ends on an error that is its own cause', () => {
    const error = new Error('loop');
    error.cause = error;
    expect(describeError(error).stack?.match(/Error: loop/g)?.length).toBeLessThanOrEqual(4);
  });

  it('cuts and cleans a huge message, and still shows where it was thrown', () => {
    const { message, stack } = describeError(new Error(`a\0\u001b\n${'😀'.repeat(500_000)}`));
    expect(message).toHaveLength(1000);
    expect(message.startsWith('a  \n😀')).toBe(true);
    expect(`${message}${stack}`.isWellFormed()).toBe(true);
    expect(stack?.length).toBeLessThanOrEqual(3000);
    expect(stack).toContain('describe-error.test.ts');
  });
});

import { queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { duration, formatDuration } from '../../src/core/duration.js';
import { messagesIn, startApp } from '../support/apps.js';

const invalid = (fault: string) => ({ code: 'INVALID_OPTION', message: expect.stringContaining(fault) });

describe('a destination', () => {
  it.each(['', ' a', 'a ', 'a\nb', 'amq.direct', 'beanpost.x', '\ud800', 'é'.repeat(101), 5, undefined])(
    'cannot be named %j',
    (name) => expect(() => queue(name as string)).toThrow('a name must be 1 to 200 bytes'),
  );

  it.each(['orders.paid', 'a b/ü:#*', '__proto__', 'é'.repeat(100)])('can be named %j', async (name) => {
    const app = await startApp();
    await app.send(queue(name), 1);
    expect(await messagesIn(app, name, 1)).toMatchObject([{ body: 1 }]);
  });

  it.each<[unknown, string]>([
    [{ shema: 1 }, 'has no option "shema" (did you mean "schema"?)'],
    [{ colour: 1 }, 'known: schema, reply'],
    [{ schema: { parse() {} } }, 'option "schema" must be a zod 4 schema'],
    [{ unitOfOrder: 'customerId' }, 'option "unitOfOrder" must be a function of the body, or true'],
    [{ sort: [{}] }, 'option "sort[0]" must name one "header" or one "property"'],
    [{ sort: [{ header: 'size' }] }, `option "sort[0].header" must be one of 'priority'`],
    [{ quota: { messages: 0 } }, 'option "quota.messages" must be a whole number of 1 or more, not 0'],
    [{ quota: { message: 1 } }, 'did you mean "messages"?'],
    [{ errorDestination: 'orders' }, 'option "errorDestination" names "orders" itself'],
    [{ expirationDestination: 5 }, 'option "expirationDestination" must be a destination'],
    [{ deduplicationWindow: 0 }, 'option "deduplicationWindow" must be from 1 ms'],
    [{ maxBodySize: 2 ** 30 }, 'option "maxBodySize" must be a whole number from 1 to 268435456'],
    [{ codec: JSON }, 'option "codec" must be an object with contentType'],
    [null, 'options must be an object'],
  ])('refuses the options %j, and names itself and the fix', (options, fault) => {
    expect(() => topic('orders', options as never)).toThrow(expect.objectContaining(invalid(fault)));
    expect(() => topic('orders', options as never)).toThrow(/^topic "orders": /);
  });
});

describe('a send', () => {
  const orders = queue('orders');

  it.each<[unknown, string]>([
    [{ ttl: 1 }, 'has no option "ttl"'],
    [{ priority: 10 }, 'option "priority" must be a whole number from 0 to 9, not 10'],
    [{ priority: 1.5 }, 'option "priority"'],
    [{ id: 7 }, 'option "id" must be valid text'],
    [{ id: '' }, 'option "id"'],
    [{ type: 'x'.repeat(256) }, 'option "type"'],
    [{ correlationId: 'a\0' }, 'option "correlationId"'],
    [{ replyTo: 'replies' }, 'option "replyTo" must be a destination made by queue() or topic()'],
    [{ delay: 'soon' }, 'option "delay"'],
    [{ delay: '2s', timeToLive: '1s' }, 'must be longer than "delay"'],
    [{ persistent: 'no' }, 'option "persistent" must be true or false'],
    [{ unitOfOrder: 'a' }, 'declare it with { unitOfOrder: true }'],
  ])('rejects the options %j, and stores nothing', async (options, fault) => {
    const app = await startApp();
    await expect(app.send(orders, 1, options as never)).rejects.toMatchObject(invalid(fault));
    expect((await app.admin.stats(orders)).total).toBe(0);
  });

  it('says how to make a destination when it is given a name', async () => {
    const app = await startApp();
    await expect(app.send('orders' as never, 1 as never)).rejects.toMatchObject(invalid('such as queue("orders")'));
  });

  it('names its unit of order from the body, unless the sender names one', async () => {
    const ordered = queue<{ unit?: string | number }>('ordered', { unitOfOrder: (body) => body.unit });
    const app = await startApp();
    for (const body of [{ unit: 0 }, { unit: 'a' }, {}]) await app.send(ordered, body);
    await app.send(ordered, { unit: 'a' }, { unitOfOrder: 'b' });
    await expect(app.send(ordered, { unit: {} as never })).rejects.toMatchObject(invalid('must return a number'));
    expect((await messagesIn(app, ordered, 4)).map((each) => each.unitOfOrder)).toEqual(['0', 'a', undefined, 'b']);
  });

  it('counts its time to live from the call, and takes 0 for never', async () => {
    const app = await startApp();
    for (const timeToLive of ['30d', 0]) await app.send(orders, 1, { timeToLive });
    const [limited, unlimited] = await messagesIn(app, orders, 2);
    expect(limited?.expiration).toBe(Number(limited?.timestamp) + 30 * 86_400_000);
    expect(unlimited?.expiration).toBeUndefined();
  });
});

describe('a duration', () => {
  it.each([
    [0, 0],
    ['250', 250],
    ['500ms', 500],
    [' 1.5s ', 1500],
    ['10 minutes', 600_000],
    ['2H', 7_200_000],
    ['7d', 604_800_000],
  ])('reads %j as %d ms', (given, milliseconds) => expect(duration.parse(given)).toBe(milliseconds));

  it.each([-1, '-5s', '', ' ', '1,5s', '1h30m', '1 month', '101y', Number.NaN, Number.POSITIVE_INFINITY, null])(
    'cannot be %s',
    (given) => expect(duration.safeParse(given).error?.issues[0]?.message).toContain("text such as '5s'"),
  );

  it('is shown as it was set, without rounding', () => {
    expect([20, 1500, 30_000, 90_000, 300_000].map(formatDuration)).toEqual(['20ms', '1.5s', '30s', '90s', '5m']);
  });
});

it.for(['errorDestination', 'expirationDestination'])('refuses an %s that gathers units of work', (option) => {
  expect(() => queue('parts', { [option]: queue('late', { unitOfWork: true }) })).toThrow(
    `"${option}" cannot have "unitOfWork"`,
  );
});

import { type BridgeOptions, bridge, createApp, queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { rejectionOf } from '../container/support.js';
import { startApp } from '../support/apps.js';
import { freePort } from '../support/servers.js';

const [from, to] = [queue('a'), queue('b')];

describe("a bridge's options", () => {
  it.each([
    ['a missing end', { from }, /Bridge 1.*"to"/],
    ['a name for a destination', { from: 'a', to }, /Bridge 1.*"from".*queue\(\) or topic\(\)/],
    ['a misspelt option', { from, to, garantee: 'at-most-once' }, /garantee.*guarantee/],
    ['an unknown guarantee', { from, to, guarantee: 'twice' }, /guarantee.*at-least-once/],
    ['an async transform', { from, to, transform: async () => 1 }, /transform.*not async/],
    ['a topic with no subscription', { from: topic('t'), to }, /Bridge from t to b.*subscription/],
    ['a subscription to a queue', { from, to, subscription: 's' }, /"subscription" is for topics/],
    ['equal ends', { from, to: { destination: from, provider: 'memory:' } }, /both ends are the same/],
    ['a target that would lose order', { from: queue('a', { unitOfOrder: true }), to }, /lose the order/],
  ])('are refused at the start for %s', async (_, options, message) => {
    const error = await rejectionOf(startApp({ bridges: [bridge(options as BridgeOptions)] }));
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(message) });
  });

  it('must be passed through bridge()', async () => {
    const app = createApp({ provider: 'memory:', logger: false, bridges: [{ from, to } as never] });
    await expect(app.start()).rejects.toThrow('must be made by bridge()');
  });

  it('cannot ask RabbitMQ for exactly-once, even while it is down', async () => {
    const remote = { destination: to, provider: `amqp://127.0.0.1:${await freePort()}` };
    const error = await rejectionOf(startApp({ bridges: [bridge({ from, to: remote, guarantee: 'exactly-once' })] }));
    expect(error).toMatchObject({ code: 'UNSUPPORTED', message: expect.stringContaining("Use 'at-least-once'") });
  });

  it("never show the target's password", async () => {
    const provider = `amqp://user:s3cr#t@127.0.0.1:${await freePort()}`;
    const app = await startApp({ bridges: [bridge({ from, to: { destination: to, provider } })] });
    const shown = JSON.stringify([app.health(), await app.admin.bridges()]);
    expect(shown).toContain('ECONNREFUSED');
    expect(shown).not.toContain('s3cr');
  });
});

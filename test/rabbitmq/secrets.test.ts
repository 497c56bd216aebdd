import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { createApp, queue, rabbitmq } from 'beanpost';
import { expect, it, onTestFinished } from 'vitest';
import { startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';
import { manage } from '../support/rabbitmq.js';
import { withTimePassing } from '../support/time.js';
import { bean, becomes, onEachBroker, proxiedVhost, watchedApp } from './support.js';

const PASSWORD = 'zebra@yak#walrus:viper%urchin/tapir';
const ANY_PART = /zebra|yak|walrus|viper|urchin|tapir/;
const work = queue('work');

const printed = (value: unknown) => inspect(value, { depth: 12, maxStringLength: null });

onEachBroker('a password with @, #, : and %', (broker) => {
  async function setUp() {
    const { url, vhost, proxy } = await proxiedVhost(broker);
    const username = randomUUID();
    await manage(broker, 'PUT', `users/${username}`, { password: PASSWORD, tags: '' });
    onTestFinished(() => manage(broker, 'DELETE', `users/${username}`));
    await manage(broker, 'PUT', `permissions/${vhost}/${username}`, { configure: '.*', write: '.*', read: '.*' });
    return { url, proxy, username, urlWith: (password: string) => url.replace('//', `//${username}:${password}@`) };
  }

  it('works encoded, as it is, and given apart', async () => {
    const { url, username, urlWith } = await setUp();
    const apart = rabbitmq({ urls: url, username, password: PASSWORD });
    for (const provider of [urlWith(encodeURIComponent(PASSWORD)), urlWith(PASSWORD), apart]) {
      const app = await startApp({ provider, beans: [bean(work, {}, () => 'answer')] });
      expect(await app.request(work, '')).toBe('answer');
      await app.stop();
    }
  });

  it('is in no log, event, health report, error or printed provider when the connection is lost', async () => {
    const { proxy, urlWith } = await setUp();
    const { lines, logger } = recordLogs('trace');
    const provider = rabbitmq({ urls: urlWith(PASSWORD) });
    const { app, events } = await watchedApp({ provider, logger, producers: { timeout: 200 } });
    expect(printed(provider)).not.toMatch(ANY_PART);
    proxy.refuse();
    await becomes(app, 'down');
    const error = await withTimePassing(190, () => app.send(work, '').catch((thrown: unknown) => thrown));
    expect(error).toMatchObject({ code: 'NOT_SENT' });
    expect(printed([lines, events, app.health(), error, provider])).not.toMatch(ANY_PART);
  });

  it('is not in a printed app', async () => {
    const { urlWith } = await setUp();
    expect(printed(await startApp({ provider: urlWith(PASSWORD) }))).not.toMatch(ANY_PART);
  });

  it('is not in the error of a start that fails', async () => {
    const { urlWith } = await setUp();
    const url = urlWith(PASSWORD);
    const cases = [
      [urlWith(`${PASSWORD}!`), /ACCESS.REFUSED/],
      [`${url}-absent`, /no such virtual host/],
      [url.replace(/:\d+\/(?=[^@]*$)/, ':port/'), /must have the form/],
      [url.slice(0, url.lastIndexOf('@') + 1), /must have the form/],
      [`${url}?heartbeat=1`, /has a query/],
      [url.replace('amqp://', ''), /not understood/],
    ] as const;
    for (const [provider, reason] of cases) {
      const { lines, logger } = recordLogs('trace');
      const error = await createApp({ provider, logger })
        .start()
        .catch((thrown) => thrown);
      expect(error.message).toMatch(reason);
      expect(printed([error, lines])).not.toMatch(ANY_PART);
    }
  });
});

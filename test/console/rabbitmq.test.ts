import { randomUUID } from 'node:crypto';
import { bridge, queue } from 'beanpost';
import { expect, it, onTestFinished } from 'vitest';
import { bean, onEachBroker, plainChannel, proxiedVhost } from '../rabbitmq/support.js';
import { freshVhost, manage } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { button, goTo, inBrowser, newPage, pageOf, sees, serve, signIn, topDialog } from './support.js';

const PASSWORD = 'zebra@yak#walrus:viper%urchin/tapir';
const ANY_PART = /zebra|yak|walrus|viper|urchin|tapir/;
const work = queue('work');

inBrowser('the console with RabbitMQ', () => {
  onEachBroker('browsing', (broker) => {
    it("is said to be bounded and to raise the broker's counts, and happens only when asked for", async () => {
      const { url: provider } = await freshVhost(broker);
      const { app, url } = await serve({ provider, destinations: [work] });
      for (const id of ['a', 'b', 'c']) await app.send(work, `<b>${id}</b>`, { id });
      const { page, requests } = await newPage(url);
      await page.clock.install();
      await signIn(page, url + pageOf('work'));
      const count = (pattern: RegExp) => requests.filter((each) => pattern.test(each)).length;
      const looksAfterPolls = async () => {
        const wanted = count(/overview$/) + 3;
        await eventually(async () => {
          await page.clock.runFor(2_000);
          expect(count(/overview$/)).toBeGreaterThanOrEqual(wanted);
        });
        return count(/\/(messages|failures|export)\?/);
      };
      await sees(page, /only the first 10,000 messages.*raises the broker's delivery counts/);
      expect(await looksAfterPolls()).toBe(0);

      await button(page, 'Look at the messages').click();
      await sees(page, '<b>c</b>');
      expect(await looksAfterPolls()).toBe(1);

      await button(page, 'b').click();
      await button(page, 'Delete…').click();
      await button(topDialog(page), 'Delete').click();
      await sees(page, 'Deleted 1 message.');
      await button(page, 'Look at the messages').waitFor();
      expect(await looksAfterPolls()).toBe(1);

      const channel = await plainChannel(provider);
      const left = [await channel.get('work'), await channel.get('work'), await channel.get('work')];
      expect(left).toMatchObject([
        { properties: { messageId: 'a' }, fields: { redelivered: true } },
        { properties: { messageId: 'c' }, fields: { redelivered: true } },
        false,
      ]);
    });
  });

  onEachBroker('a password with @, #, : and %', (broker) => {
    it('is in no page and no answer, while connected or cut off', async () => {
      const { url: plain, vhost, proxy } = await proxiedVhost(broker);
      const username = randomUUID();
      await manage(broker, 'PUT', `users/${username}`, { password: PASSWORD, tags: '' });
      onTestFinished(() => manage(broker, 'DELETE', `users/${username}`));
      await manage(broker, 'PUT', `permissions/${vhost}/${username}`, { configure: '.*', write: '.*', read: '.*' });
      const urlWith = (password: string) => plain.replace('//', `//${username}:${password}@`);
      const bridges = [bridge({ from: queue('out'), to: { destination: queue('far'), provider: urlWith(PASSWORD) } })];
      const { url } = await serve({
        provider: urlWith(encodeURIComponent(PASSWORD)),
        beans: [bean(work, {}, () => {})],
        bridges,
      });

      const { page } = await newPage(url);
      const seen: (string | Promise<string>)[] = [];
      page.on('response', (response) => seen.push(response.text().catch(() => '')));
      await signIn(page, url);
      const record = async (landmark: string) => {
        await sees(page, landmark);
        seen.push(await page.content());
      };
      await record('Forwarding');
      await goTo(page, 'Flow');
      await record('forwarded');
      await page.goto(url + pageOf('work'));
      await record('Look at the messages');

      proxy.refuse();
      await record('No connection to');
      await record('no longer listed');
      await goTo(page, 'Overview');
      await record('The app is down');
      const everything = (await Promise.all(seen)).join('\n');
      expect(everything).toContain('"connection":"down"');
      expect(everything).not.toMatch(ANY_PART);
    });
  });
});

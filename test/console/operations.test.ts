import { bridge, type Context, MessageDriven, queue, topic } from 'beanpost';
import { expect, it } from 'vitest';
import { bean } from '../rabbitmq/support.js';
import { messagesIn } from '../support/apps.js';
import { eventually, gate } from '../support/wait.js';
import {
  button,
  goTo,
  inBrowser,
  link,
  newPage,
  openConsole,
  orders,
  pageOf,
  sees,
  serve,
  shop,
  signIn,
  topDialog,
} from './support.js';

inBrowser("the console's pages", () => {
  it('pause a queue, send it a message made from its schema, and resume it', async () => {
    const { beans, placed, stocked } = shop();
    stocked.add('test');
    const { app, url } = await serve({ beans });
    const { page } = await openConsole(url + pageOf('orders'));
    await button(page, 'Pause…').click();
    await button(topDialog(page), 'Pause').click();
    await sees(page, 'consumption paused');

    await button(page, 'Send a message…').click();
    const editor = page.getByRole('textbox', { name: 'Body' });
    const sample = await editor.inputValue();
    await editor.fill('{ "sku": 7 }');
    await button(topDialog(page), 'Send').click();
    await sees(topDialog(page).getByRole('alert'), /body\.sku/);
    await editor.fill(sample);
    await page.getByText('Properties and headers').click();
    await page.getByLabel('Properties').fill('{"trial": true}');
    await button(topDialog(page), 'Send').click();
    expect(await messagesIn(app, orders, 1)).toMatchObject([{ properties: { trial: true } }]);
    expect(placed).toEqual([]);

    await button(page, 'Resume…').click();
    await button(topDialog(page), 'Resume').click();
    await eventually(() => expect(placed).toEqual([{ sku: 'test', quantity: 1 }]));
  });

  it('show running handlers, and change a concurrency', async () => {
    const work = queue('work');
    const { opened, open } = gate();
    const { app, url } = await serve({ beans: [bean(work, {}, () => opened)] });
    for (const id of ['first', 'second']) await app.send(work, '', { id });
    const { page } = await openConsole(url);
    const handlers = page.getByRole('region', { name: 'Running handlers' });
    await handlers.getByRole('row', { name: /first \d.* m?s$/ }).waitFor();
    await button(page, 'Change the concurrency of TestBean').click();
    await page.getByLabel('Messages at a time').fill('3');
    await page.keyboard.press('Enter');
    await sees(page, '2 of 3');
    await sees(handlers, 'second');
    open();
  });

  it('show an outage, and resume the bean', async () => {
    const work = queue('work');
    let isDown = true;
    const handle = () => {
      if (isDown) throw new Error('the carrier is away');
    };
    const settings = { breaker: { failures: 2, delay: '1h', maxDelay: '1h' } } as const;
    const { app, url } = await serve({ beans: [bean(work, settings, handle)] });
    for (const body of [1, 2, 3]) await app.send(work, body);
    const { page } = await openConsole(url);
    await sees(page, 'The app is degraded');
    await sees(page, 'Error: the carrier is away');
    isDown = false;
    await button(page, 'Resume now').click();
    await sees(page, 'Healthy');
    expect(await app.admin.beans()).toMatchObject([{ state: 'running' }]);
  });

  it('draw how messages flow, circles included, with no node over another', async () => {
    const [work, news, far] = [queue('work'), topic('news'), queue('far')];
    class Publish {
      onMessage(body: unknown, ctx: Context) {
        ctx.send(news, body);
        if (body === 'first') ctx.send(work, 'again');
      }
    }
    MessageDriven(work)(Publish);
    const beans = [Publish, bean(news, { subscription: 'audit' }, () => {})];
    const { app, url } = await serve({ beans, bridges: [bridge({ from: news, subscription: 'out', to: far })] });
    await app.send(work, 'first');
    await messagesIn(app, far, 2);
    const { page } = await openConsole(`${url}#/flow`);
    for (const route of [
      /^work .* leads to Publish$/,
      /^Publish .* leads to news, work$/,
      /^news\.audit .* leads to TestBean$/,
      /^news\.out .* leads to Bridge$/,
      /^Bridge .* leads to far$/,
    ])
      await link(page, route).waitFor();
    const boxes = await page
      .locator('.node')
      .evaluateAll((all) => all.map((each) => each.getBoundingClientRect().toJSON()));
    const overlaps = boxes.filter((a) =>
      boxes.some((b) => a !== b && a.top === b.top && Math.abs(a.left - b.left) < a.width),
    );
    expect([boxes.length, overlaps]).toEqual([8, []]);
    await link(page, /^far /).click();
    await sees(page, 'Page 1 · 2 messages');
  });

  it('page and filter 1,000 destinations, in a narrow window', async () => {
    const destinations = Array.from({ length: 1_000 }, (_, index) => queue(`tenant-${index}.${'long'.repeat(20)}`));
    const { app, url } = await serve({ destinations, beans: shop().beans });
    await app.send(destinations[777] as (typeof destinations)[number], '');
    const { page } = await openConsole(url);
    await page.setViewportSize({ width: 380, height: 700 });
    const rows = page.getByRole('row');
    const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    await sees(rows.nth(1), 'tenant-777');
    await eventually(async () => expect(await overflow()).toBe(0));
    await goTo(page, 'Destinations');
    await sees(page, '1–50 of 1,001');
    await button(page, 'Next').click();
    await sees(page, '51–100 of 1,001');
    await page.getByLabel('Filter destinations').fill('tenant-777');
    await eventually(async () => expect(await rows.count()).toBe(2));
    await rows.getByRole('link').click();
    await sees(page, 'Page 1 · 1 message');
    expect(await overflow()).toBe(0);
  });

  it('stop asking while the tab is hidden, and say when the app does not answer', async () => {
    const { url } = await serve({ beans: shop().beans });
    const { page, requests } = await newPage(url);
    await page.clock.install();
    await signIn(page, url);
    const setHidden = (value: boolean) =>
      page.evaluate((value) => {
        Object.defineProperty(document, 'hidden', { value, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'));
      }, value);
    const pollsIn = async (time: number) => {
      requests.length = 0;
      await page.clock.runFor(time);
      // Requests are reported in order, so any poll has been by the time that this one is.
      await page.evaluate(() => fetch('health/live').then(() => {}));
      return requests.filter((each) => each.endsWith('/overview')).length;
    };
    await eventually(async () => expect(await pollsIn(2_000)).toBeGreaterThan(0));
    await setHidden(true);
    await pollsIn(500);
    expect([await pollsIn(20_000), await pollsIn(20_000)]).toEqual([0, 0]);

    await page.context().setOffline(true);
    await setHidden(false);
    await sees(page.getByRole('alert'), 'Disconnected');
    await sees(page, 'PlaceOrder');
    await page.context().setOffline(false);
    await page.clock.runFor(2_000);
    await page.getByRole('alert').waitFor({ state: 'detached' });
  });

  it("follow the system's theme until another is chosen, and carry the licences of their libraries", async () => {
    const { url } = await serve();
    const { page } = await openConsole(`${url}#/licences`);
    const becomes = (scheme: string) =>
      eventually(async () =>
        expect(await page.evaluate(() => getComputedStyle(document.body).colorScheme)).toBe(scheme),
      );
    await becomes('light');
    await page.emulateMedia({ colorScheme: 'dark' });
    await becomes('dark');
    await button(page, 'Switch to the light theme').click();
    await page.reload();
    await button(page, 'Switch to the dark theme').waitFor();
    await becomes('light');
    for (const name of ['Preact', 'uPlot'])
      await sees(page.getByRole('region', { name }), 'Permission is hereby granted');
  });
});

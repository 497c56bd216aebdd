import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express from 'express';
import type { Locator, Page } from 'playwright-core';
import { expect, it, onTestFinished } from 'vitest';
import { messagesIn } from '../support/apps.js';
import { fileProvider, rabbitMqProviders } from '../support/providers.js';
import { eventually } from '../support/wait.js';
import {
  button,
  find,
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
  TOKEN,
  topDialog,
  VIEWER_TOKEN,
} from './support.js';

/** Presses Tab until `target` has the focus, which must show. */
async function tabTo(page: Page, target: Locator) {
  await target.waitFor();
  for (let presses = 0; presses < 60; presses++) {
    const outline = await target.evaluate(
      (element) => element.matches(':focus') && getComputedStyle(element).outlineStyle,
    );
    if (outline) return expect(outline).toBe('solid');
    await page.keyboard.press('Tab');
  }
  throw new Error(`Tab never reaches ${target}`);
}

async function withParkedOrder() {
  const { beans, placed } = shop();
  const { app, url } = await serve({ beans });
  await app.send(orders, { sku: 'tae', quantity: 2 }, { id: 'bad' });
  await messagesIn(app, 'orders.errors', 1);
  return { app, url, placed };
}

inBrowser('the console', () => {
  it.each([fileProvider, ...rabbitMqProviders])('finds, mends and replays a bad order, on $name', async ({ setUp }) => {
    const { beans, placed, stocked } = shop();
    const { app, url } = await serve({ provider: (await setUp())(), beans });
    await app.send(orders, { sku: 'mug', quantity: 1 }, { id: 'early' });
    await app.send(orders, { sku: 'tae', quantity: 2 }, { id: 'bad' });
    await app.send(orders, { sku: 'mug', quantity: 3 }, { id: 'late' });
    await messagesIn(app, 'orders.errors', 3);

    const { page } = await openConsole(url);
    await link(page, 'See why').click();
    const group = page.getByRole('article');
    await sees(group, /^3$/);
    await group.getByText('Stack').click();
    await sees(group, /at PlaceOrder\.onMessage/);
    await link(group, 'Show messages').click();
    await find(page, { search: 'TAE' });
    await sees(page, 'Page 1 · 1 message');
    await button(page, 'bad').click();

    const drawer = topDialog(page);
    const editor = drawer.getByRole('textbox', { name: 'Body' });
    await sees(drawer, 'there is no product "tae"');
    await button(drawer, 'Edit').click();
    expect(JSON.parse(await editor.inputValue())).toEqual({ sku: 'tae', quantity: 2 });
    await editor.fill('{ "sku": "tea", "quantity": 0 }');
    await button(drawer, 'Replay with this body').click();
    await sees(drawer.getByRole('alert'), /body\.quantity/);
    expect(await editor.inputValue()).toBe('{ "sku": "tea", "quantity": 0 }');
    await editor.fill('{ "sku": "tea", "quantity": 2 }');
    await button(drawer, 'Replay with this body').click();
    await sees(page, 'Replayed bad to orders.');
    await sees(page, 'No message matches');
    await eventually(() => expect(placed).toEqual([{ sku: 'tea', quantity: 2 }]));

    stocked.add('mug');
    await goTo(page, 'Failures');
    await button(page, 'Replay all…').click();
    await button(topDialog(page), 'Replay').click();
    await sees(page, 'Replayed 2 messages.');
    await sees(page, 'Nothing is parked');
    await eventually(() => expect(placed.map(({ quantity }) => quantity).sort()).toEqual([1, 2, 3]));
  });

  it('can be used by keyboard alone', async () => {
    const { url, placed } = await withParkedOrder();
    const { page } = await newPage(url);
    const { keyboard } = page;
    const use = async (target: Locator) => {
      await tabTo(page, target);
      await keyboard.press('Enter');
    };
    const hasFocus = (target: Locator) => target.and(page.locator(':focus')).waitFor();
    await page.goto(url);
    await hasFocus(page.getByLabel('Token'));
    await keyboard.type(`${TOKEN}\n`);
    await use(link(page, 'See why'));
    await use(link(page, 'Show messages'));
    await use(button(page, 'bad'));
    await use(button(page, 'Delete…'));
    await hasFocus(button(page, 'Cancel'));
    await keyboard.press('Escape');
    await hasFocus(button(page, 'Delete…'));
    await keyboard.press('Escape');
    await hasFocus(button(page, 'bad'));
    await keyboard.press('Enter');
    await use(button(page, 'Edit'));
    await hasFocus(page.getByRole('textbox', { name: 'Body' }));
    await keyboard.press('ControlOrMeta+a');
    await keyboard.insertText('{"sku":"tea","quantity":5}');
    await use(button(page, 'Replay with this body'));
    await eventually(() => expect(placed).toEqual([{ sku: 'tea', quantity: 5 }]));
  });

  it('shows a viewer everything, and no control that changes anything', async () => {
    const { app, url } = await withParkedOrder();
    await app.admin.pause(orders);
    const { page } = await openConsole(url, VIEWER_TOKEN);
    const changing = page.getByRole('button', { name: /Change|Replay|Delete|Move|Edit|Pause|Resume|Send|Import/ });
    await sees(page, 'auditor (viewer)');
    for (const [hash, landmark] of [
      ['#/beans', 'PlaceOrder'],
      [pageOf('orders'), 'consumption paused'],
      ['#/failures', 'Show messages'],
      [pageOf('orders.errors'), 'Page 1'],
    ] as const) {
      await page.goto(url + hash);
      await sees(page, landmark);
      expect(await changing.allTextContents()).toEqual([]);
    }
    await button(page, 'bad').click();
    await sees(topDialog(page), '"tae"');
    expect(await changing.allTextContents()).toEqual([]);
  });

  it('asks for nothing before it has a token, and keeps that only for the tab', async () => {
    const { url } = await serve();
    const { page, requests } = await newPage(url);
    await page.goto(url);
    await sees(page, 'BEANPOST_TOKEN');
    expect(requests).toEqual([url]);
    await page.getByLabel('Token').fill('not-the-right-token-at-all');
    await button(page, 'Sign in').click();
    await sees(page, 'does not know this token');
    await page.getByLabel('Token').fill(TOKEN);
    await button(page, 'Sign in').click();
    await sees(page, 'No destinations');
    await page.reload();
    await sees(page, 'No destinations');
    expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });
    await button(page, 'Sign out').click();
    await page.getByLabel('Token').waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  it('works under a path of another server, with or without a slash', async () => {
    const { app } = await serve({ beans: shop().beans, http: { token: TOKEN } });
    const server = express().use('/internal/ops', app.http.listener).listen(0, '127.0.0.1');
    onTestFinished(() => void server.close().closeAllConnections());
    await once(server, 'listening');
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/internal/ops`;
    const { page, requests } = await openConsole(url);
    await sees(page, 'PlaceOrder');
    await page.goto(`${url}/${pageOf('orders')}`);
    await sees(page, 'No messages');
    expect(requests.filter((each) => !each.startsWith(url))).toEqual([]);
  });
});

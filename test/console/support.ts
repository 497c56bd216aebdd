/// <reference lib="dom" />
import { type AppOptions, type Body, BusinessError, MessageDriven, queue } from 'beanpost';
import { type Browser, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { chromiumPath } from './chromium.js';

export const TOKEN = 'the-operators-own-token';
export const VIEWER_TOKEN = 'a-token-for-looking-only';
const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--no-first-run'];

let browser: Browser;

/** `describe`, with a browser, and skipped where there is none. */
export function inBrowser(subject: string, tests: () => void) {
  describe.skipIf(chromiumPath === undefined)(subject, () => {
    beforeAll(async () => {
      browser = await chromium.launch({ executablePath: chromiumPath, args: [...QUIET, '--disable-gpu'] });
    });
    afterAll(() => browser.close());
    tests();
  });
}

/** An app with a console. It runs in a folder of its own, since it leaves its address in `.beanpost`. */
export async function serve(options: AppOptions = {}) {
  const before = process.cwd();
  process.chdir(tempFolder());
  onTestFinished(() => process.chdir(before));
  const users = { auditor: { token: VIEWER_TOKEN, role: 'viewer' as const } };
  const app = await startApp({ http: { port: 0, token: TOKEN, users }, ...options });
  return { app, url: `${app.http.url}/` };
}

/** Every test fails if its page asks another origin for anything, breaks its policy, throws, or shows a token in a URL. */
export async function newPage(url: string) {
  const context = await browser.newContext({ colorScheme: 'light' });
  context.setDefaultTimeout(20_000);
  const page = await context.newPage();
  const faults: string[] = [];
  const requests: string[] = [];
  page.on('request', (request) => requests.push(request.url()));
  page.on('pageerror', (error) => faults.push(String(error.stack)));
  page.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
  onTestFinished(async () => {
    await context.close();
    const { origin } = new URL(url);
    const isStray = (each: string) => new URL(each).origin !== origin || each.includes(TOKEN);
    expect([...faults, ...requests.filter(isStray)]).toEqual([]);
  });
  return { page, requests };
}

export async function signIn(page: Page, url: string, token = TOKEN) {
  await page.goto(url);
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
  await page.getByRole('navigation').waitFor();
}

export async function openConsole(url: string, token = TOKEN) {
  const opened = await newPage(url);
  await signIn(opened.page, url, token);
  return opened;
}

export const pageOf = (name: string) => `#/destinations?${new URLSearchParams({ name })}`;
export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });
export const link = (within: Page | Locator, name: string | RegExp) => within.getByRole('link', { name, exact: true });
export const goTo = (page: Page, name: string) => page.getByRole('navigation').getByRole('link', { name }).click();
export const sees = (within: Page | Locator, text: string | RegExp) => within.getByText(text).first().waitFor();
export const topDialog = (page: Page) => page.getByRole('dialog').last();

export async function find(page: Page, { search = '', selector = '' }) {
  await page.getByLabel('Search').fill(search);
  await page.getByLabel('Selector').fill(selector);
  await button(page, 'Find').click();
}

export const orders = queue('orders', { schema: z.object({ sku: z.string(), quantity: z.int().min(1) }) });

/** A bean that parks the orders for what is not in `stocked`. */
export function shop() {
  const stocked = new Set(['tea']);
  const placed: Body<typeof orders>[] = [];
  class PlaceOrder {
    onMessage(order: Body<typeof orders>) {
      if (!stocked.has(order.sku)) throw new BusinessError(`there is no product "${order.sku}"`);
      placed.push(order);
    }
  }
  MessageDriven(orders)(PlaceOrder);
  return { beans: [PlaceOrder], stocked, placed };
}

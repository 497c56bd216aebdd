import { MessageDriven, queue, remote } from 'beanpost';
import { expect, it } from 'vitest';
import { messagesIn, startApp } from '../support/apps.js';
import { eventually, gate } from '../support/wait.js';
import {
  button,
  goTo,
  inBrowser,
  link,
  openConsole,
  orders,
  pageOf,
  sees,
  serve,
  shop,
  signIn,
  TOKEN,
  topDialog,
  VIEWER_TOKEN,
} from './support.js';

const LIMITED = 'the-token-of-a-limited-user';
const [notes, secrets] = [queue('notes'), queue('secrets')];
const http = {
  port: 0,
  token: TOKEN,
  broker: true,
  users: { auditor: { token: VIEWER_TOKEN, role: 'viewer' }, ann: { token: LIMITED, role: 'clerk' } },
  roles: { clerk: { send: ['orders'], browse: ['notes'], manage: ['notes'] } },
};

inBrowser('the console', () => {
  it('lists connections, and lets only an operator close one', async () => {
    const { app, url } = await serve({ http });
    const held = gate();
    let runs = 0;
    class Work {
      async onMessage() {
        runs++;
        await held.opened;
      }
    }
    MessageDriven(notes, { concurrency: 2 })(Work);
    const { page } = await openConsole(url, VIEWER_TOKEN);
    await goTo(page, 'Connections');
    await sees(page, 'No client is connected');
    const provider = remote({ urls: url.replace('http', 'ws'), token: TOKEN, clientId: 'worker/1' });
    await startApp({ provider, beans: [Work] });
    await app.send(notes, 'held');
    await eventually(() => expect(runs).toBe(1));
    await page.getByRole('row', { name: /^worker\/1 operator 127.* notes 1 0 0$/ }).waitFor();
    expect(await button(page, 'Close the connection of worker/1').count()).toBe(0);

    await button(page, 'Sign out').click();
    await signIn(page, url);
    await goTo(page, 'Connections');
    await button(page, 'Close the connection of worker/1').click();
    await button(topDialog(page), 'Close it').click();
    await sees(page, 'Closed the connection of worker/1.');
    await eventually(() => expect(runs).toBe(2));
    held.open();
  });

  it('shows a limited user their own part, and offers nothing that is refused', async () => {
    const { beans, placed } = shop();
    const { app, url } = await serve({ http, beans, destinations: [notes, secrets] });
    await app.send(orders, { sku: 'coal', quantity: 1 });
    await app.send(notes, 'a note');
    await messagesIn(app, 'orders.errors', 1);
    const { page } = await openConsole(url, LIMITED);
    const refusals: string[] = [];
    page.on('response', (response) => response.status() >= 400 && refusals.push(response.url()));
    await link(page, 'notes').first().waitFor();
    expect(await page.locator('body').innerText()).not.toMatch(/secrets|Connections|Change/);
    await goTo(page, 'Flow');
    await sees(page, 'PlaceOrder');
    await goTo(page, 'Failures');
    await sees(page, 'takes the right “browse” on “orders.errors”');

    const offered = () => page.getByRole('main').getByRole('button', { name: /…$/ }).allInnerTexts();
    await page.goto(url + pageOf('notes'));
    await sees(page, 'a note');
    expect(await offered()).toEqual(['Pause…', 'Export all…', 'Move all…', 'Delete all…']);
    await page.goto(url + pageOf('orders'));
    await sees(page, 'Not open to you');
    expect(await offered()).toEqual(['Import…', 'Send a message…']);
    await button(page, 'Send a message…').click();
    await topDialog(page).locator('textarea').fill('{"sku":"tea","quantity":2}');
    await button(topDialog(page), 'Send').click();
    await eventually(() => expect(placed).toEqual([{ sku: 'tea', quantity: 2 }]));
    expect(refusals).toEqual([]);
  });
});

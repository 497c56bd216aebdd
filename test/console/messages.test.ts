import { readFile } from 'node:fs/promises';
import { BusinessError, queue } from 'beanpost';
import { expect, it } from 'vitest';
import { bean } from '../rabbitmq/support.js';
import { messagesIn } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { eventually } from '../support/wait.js';
import { button, find, goTo, inBrowser, link, openConsole, pageOf, sees, serve, topDialog } from './support.js';

const MARKUP = '<img src=x onerror=alert(1)><b id="made">&amp;</b></script>';
const refuse = (message: string) => () => {
  throw new BusinessError(message);
};

inBrowser("the console's message browser", () => {
  it('pages a deep queue with 30 MB bodies, removes one message, and disturbs no other', async () => {
    const deep = queue('deep', { maxBodySize: 32 * 1024 * 1024 });
    const { app, url } = await serve({ provider: `file:${tempFolder()}`, destinations: [deep] });
    const ids = Array.from({ length: 5_000 }, (_, index) => `m${index}`);
    const bodyOf = (index: number) =>
      index === 30 || index === 31 ? MARKUP.padEnd(30_000_000, 'x') : `body ${index}.`;
    await Promise.all(ids.slice(0, 40).map((id, index) => app.send(deep, bodyOf(index), { id })));
    await Promise.all(ids.slice(40).map((id, index) => app.send(deep, bodyOf(index + 40), { id })));

    const { page } = await openConsole(url);
    const sizes: Promise<number>[] = [];
    page.on('requestfinished', (request) =>
      sizes.push(
        request.sizes().then(
          (each) => each.responseBodySize,
          () => 0,
        ),
      ),
    );
    await link(page, 'deep').click();
    await sees(page, 'Page 1 · 25 messages');
    await button(page, 'Next').click();
    await button(page, 'm30').click();
    await sees(topDialog(page), 'only the start of the body');
    await sees(topDialog(page), '30 MB');
    expect(await topDialog(page).locator('pre').textContent()).toBe(MARKUP.padEnd(8_192, 'x'));
    await page.keyboard.press('Escape');

    await find(page, { search: 'body 4321.' });
    await button(page, 'm4321').click();
    await button(page, 'Delete…').click();
    await sees(topDialog(page), 'the message m4321');
    expect((await app.admin.stats(deep)).current).toBe(5_000);
    await button(topDialog(page), 'Delete').click();
    await sees(page, 'Deleted 1 message.');
    await sees(page, 'No message matches');
    expect(Math.max(...(await Promise.all(sizes)))).toBeLessThan(100_000);

    const left: string[] = [];
    for (let cursor: string | undefined, more = true; more; more = cursor !== undefined) {
      const found = await app.admin.browse(deep, { cursor, limit: 5_000 });
      left.push(...found.messages.map(({ id, deliveryCount }) => `${id} ${deliveryCount}`));
      cursor = found.cursor;
    }
    expect(left).toEqual(ids.filter((id) => id !== 'm4321').map((id) => `${id} 1`));
  });

  it('shows markup as text, in names, bodies, properties and errors', async () => {
    const odd = queue(`${MARKUP} 50%?#`);
    const { app, url } = await serve({ beans: [bean(odd, {}, refuse(MARKUP))] });
    await app.send(odd, { note: MARKUP }, { id: MARKUP, type: MARKUP, properties: { note: MARKUP } });
    await messagesIn(app, `${odd.name}.errors`, 1);
    const { page } = await openConsole(url);
    const showsAsText = async (text: string) => {
      await sees(page, text);
      expect(await page.locator('img, #made').count()).toBe(0);
    };
    await showsAsText(odd.name);
    await goTo(page, 'Flow');
    await sees(page, '1 parked');
    await showsAsText(`${odd.name}.errors`);
    await goTo(page, 'Failures');
    await showsAsText(`BusinessError ${MARKUP}`);
    await link(page, 'Show messages').click();
    await button(page, MARKUP).click();
    await showsAsText(`"note": ${JSON.stringify(MARKUP)}`);
    await button(page, 'Delete…').click();
    await showsAsText(`the message ${MARKUP}`);
    await button(topDialog(page), 'Delete').click();
    await showsAsText('Deleted 1 message.');
  });

  it('edits no body that is binary or cut short, and rounds no number in one that it does', async () => {
    const work = queue('work');
    const { app, url } = await serve({ beans: [bean(work, {}, refuse('no'))] });
    const long = `{"id":12345678901234567890,"note":"${'x'.repeat(20_000)}"}`;
    await app.send(work, Uint8Array.of(0, 255, 65), { id: 'binary' });
    await app.admin.send(work, long, { id: 'long' });
    await messagesIn(app, 'work.errors', 2);
    const { page } = await openConsole(url + pageOf('work.errors'));
    await button(page, 'binary').click();
    await sees(page, '00 ff 41');
    expect(await button(page, 'Edit').count()).toBe(0);
    await page.keyboard.press('Escape');
    await button(page, 'long').click();
    await sees(page, 'cut short cannot be edited');
    expect(await button(page, 'Edit').count()).toBe(0);
    await button(page, 'Read up to 1 MiB').click();
    await button(page, 'Edit').click();
    expect((await page.getByRole('textbox', { name: 'Body' }).inputValue()).replace(/\s/g, '')).toBe(long);
  });

  it('goes on past the empty pages of a search', async () => {
    const work = queue('work');
    const { app, url } = await serve({ destinations: [work] });
    await app.send(work, 'needle', { id: 'found' });
    const { page } = await openConsole(url + pageOf('work'));
    await page.route(/search=/, (route) => {
      const cursor = new URL(route.request().url()).searchParams.get('cursor');
      if (cursor === 'third') return route.continue({ url: route.request().url().replace('cursor=third&', '') });
      return route.fulfill({ json: { messages: [], cursor: cursor ? 'third' : 'second' } });
    });
    await sees(page, 'Page 1');
    const last = page.waitForRequest(/cursor=third/);
    await find(page, { search: 'needle' });
    await last;
    await button(page, 'found').waitFor();
  });

  it('exports, moves and deletes what a selector matches, and imports an export', async () => {
    const [work, aside] = [queue('work'), queue('aside')];
    const { app, url } = await serve({ destinations: [work, aside] });
    for (const n of [1, 2, 3, 4]) await app.send(work, { n }, { properties: { n } });
    const bodiesIn = async (name: string, count: number) =>
      (await messagesIn(app, name, count)).map(({ body }) => body);
    const { page } = await openConsole(url + pageOf('work'));
    await find(page, { selector: 'n > AND' });
    await sees(page.getByRole('alert'), /at position/);
    await find(page, { selector: 'n > 2' });
    await sees(page, 'Page 1 · 2 messages');

    await button(page, 'Export matches…').click();
    const [download] = await Promise.all([page.waitForEvent('download'), button(topDialog(page), 'Export').click()]);
    const buffer = await readFile(await download.path());
    expect(download.suggestedFilename()).toBe('work.jsonl');

    await button(page, 'Move matches…').click();
    await page.getByLabel('Move to').fill('nowhere');
    await button(topDialog(page), 'Move').click();
    await sees(topDialog(page), 'There is no destination "nowhere"');
    await page.getByLabel('Move to').fill('aside');
    await button(topDialog(page), 'Move').click();
    expect(await bodiesIn('aside', 2)).toEqual([{ n: 3 }, { n: 4 }]);

    await sees(page, 'Moved 2 messages.');
    await find(page, { selector: 'n = 1' });
    await button(page, 'Delete matches…').click();
    await button(topDialog(page), 'Delete').click();
    expect(await bodiesIn('work', 1)).toEqual([{ n: 2 }]);

    await button(page, 'Import…').click();
    await page.getByLabel('A file of JSON Lines').setInputFiles({ name: 'work.jsonl', mimeType: 'text/plain', buffer });
    await button(topDialog(page), 'Import').click();
    expect(await bodiesIn('work', 3)).toEqual([{ n: 2 }, { n: 3 }, { n: 4 }]);

    await sees(page, 'Imported 2 messages.');
    await find(page, {});
    await button(page, 'Delete all…').click();
    await button(topDialog(page), 'Delete').click();
    await eventually(async () => expect((await app.admin.stats(work)).current).toBe(0));
  });
});

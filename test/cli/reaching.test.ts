import { existsSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { loadedBy } from '../package/project.js';
import { listen } from '../server/hosts.js';
import { notes, OPERATOR, serve, VIEWER } from '../server/support.js';
import { tempFolder } from '../support/folders.js';
import { appAndCommand, bin, commandIn } from './support.js';

const fails = (code: number, text: string) => ({ code, out: '', err: expect.stringContaining(text) });

describe('reaching an app', () => {
  it('goes by --url, with a token from a file or the environment', async () => {
    const { app } = await serve();
    const cwd = tempFolder();
    const as = (token: string) => commandIn(cwd, { BEANPOST_ADMIN_URL: `${app.http.url}/`, BEANPOST_TOKEN: token });
    writeFileSync(join(cwd, 'token'), `\ufeff${OPERATOR}\r\n`);
    const ends = await Promise.all([
      as(VIEWER).run('pause notes --token-file token'),
      as(VIEWER).run('purge notes --yes'),
      as(`${VIEWER}x`).run('stats'),
      as('').run('stats'),
      as(VIEWER).run(`stats --url ${app.http.url}/wrong`),
    ]);
    expect(ends).toMatchObject([
      { code: 0 },
      fails(1, 'needs the right "manage" on "notes"'),
      fails(1, 'refused the token from BEANPOST_TOKEN'),
      fails(1, 'token is needed'),
      fails(1, 'There is no GET /wrong/api/overview'),
    ]);
    const gone = as(OPERATOR);
    await app.stop();
    expect(await gone.run('stats')).toEqual(fails(1, 'No app answers'));
  });

  it('finds the app of a store by another path to it', async () => {
    const { cwd } = await appAndCommand();
    const elsewhere = tempFolder();
    symlinkSync(join(cwd, '.beanpost'), join(elsewhere, 'link'), 'junction');
    expect(await commandIn(elsewhere).say('stats --provider file:link')).toContain('PlaceOrder');
  });

  it('names a store that is locked, and makes none where there is none', async () => {
    const { cli, cwd } = await appAndCommand({ http: undefined });
    expect(await cli.run('stats')).toEqual(fails(1, 'The store is in use'));
    expect(await cli.run('stats --provider file:slip')).toEqual(fails(1, 'there is no store in'));
    expect(existsSync(join(cwd, 'slip'))).toBe(false);
  });

  it('opens the store when a contact is stale, and shows no token to the program that has its port', async () => {
    const { app, cli, cwd } = await appAndCommand();
    const { url: closed } = app.http;
    await app.send(notes, 'kept');
    await app.stop();
    const tokens: unknown[] = [];
    const taken = await listen((request, response) => {
      tokens.push(request.headers.authorization);
      response.end('<html>');
    });
    // The process id has gone to another, as it does in a container.
    const contact = { pid: process.pid, provider: 'file', tokenFile: join(cwd, '.beanpost/token') };
    for (const url of [closed, taken]) {
      writeFileSync(join(cwd, '.beanpost/running.json'), JSON.stringify({ ...contact, url }));
      expect(await cli.json('stats notes')).toMatchObject({ current: 1 });
    }
    expect(tokens).toEqual([undefined]);
  });

  it('loads none of the library for it', async () => {
    const { cwd } = await appAndCommand();
    const loaded = await loadedBy(cwd, [bin, 'stats', 'notes']);
    const packages = loaded.flatMap((url) => /node_modules\/([^/]+)/.exec(url)?.[1] ?? []);
    expect(new Set(packages)).toEqual(new Set(['commander', 'ms']));
    expect(loaded.filter((url) => /dist\/(admin|container|session)\//.test(url))).toEqual([]);
  });
});

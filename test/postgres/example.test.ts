import { stripVTControlCharacters } from 'node:util';
import { describe, expect, it } from 'vitest';
import { node, root, tsx } from '../package/project.js';
import { tempFolder } from '../support/folders.js';
import { freshDatabase, sharedPostgres } from '../support/postgres.js';

describe.runIf(sharedPostgres)('the proposals example', () => {
  it('gathers the bids, and stores one row for each', async () => {
    const env = { DATABASE_URL: await freshDatabase(), BEANPOST_URL: `file:${tempFolder()}` };
    const printed = await node(root, [tsx, 'examples/proposals/main.ts'], env);
    expect(stripVTControlCharacters(printed).split('\n')).toEqual([
      'bid: globex asks 440',
      'bid: acme asks 480',
      'declined: initech has no chairs',
      'stored: globex, acme',
    ]);
  });
});

import { readdirSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { node, root, tsc, tsx } from './project.js';

describe('the orders example', () => {
  it('compiles', async () => {
    expect(await node(root, [tsc, '--project', 'examples'])).toBe('');
  });

  it("retries one order, keeps its customer's next behind it, and parks the one that is out of stock", async () => {
    const folder = tempFolder();
    const printed = await node(root, [tsx, 'examples/orders/main.ts'], { BEANPOST_URL: `file:${folder}` });
    const output = stripVTControlCharacters(printed);
    const shipped = [...output.matchAll(/ShipOrder: shipped order-\w+-(\d)/g)].map(([, number]) => number);
    expect(shipped.toSorted()).toEqual(['1', '2', '3']);
    expect(shipped.indexOf('1')).toBeLessThan(shipped.indexOf('2'));
    expect(output).toContain('PlaceOrder: message failed; it will be retried (the warehouse did not answer)');
    expect(output).toMatch(/orders\.errors holds 1,.*\n.*order-\w+-4: out of stock: desk\n.*stopped$/);
    expect(readdirSync(folder)).not.toEqual([]);
  });
});

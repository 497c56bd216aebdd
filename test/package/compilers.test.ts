import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/apps.js';
import { node, project, tsc, tsx } from './project.js';

const FIXTURES = ['sample.ts', 'shop.ts', 'listed.ts', 'implicit.ts', 'mistakes.ts'];
const LISTED = 'Decorated at noon\nHeir at noon\nCalled at noon';
const INJECTED = /^noon, with a function to send$/;
const REFUSED = /^Job: nothing says what to pass as constructor parameter 1\. List .* \{ inject: \[\.\.\.\] \}/;
const legacy = { experimentalDecorators: true };
const withMetadata = { ...legacy, emitDecoratorMetadata: true };

describe('tsc', () => {
  it.each([
    ['legacy decorators', legacy, REFUSED],
    ['legacy decorators and emitted types', withMetadata, INJECTED],
    ['standard decorators', {}, REFUSED],
  ])('with %s refuses each mistake, and compiles programs that run', async (_, options, implicit) => {
    const folder = project(FIXTURES, options);
    expect(await node(folder, [tsc])).toBe('');
    expect(await node(folder, ['out/listed.js'])).toBe(LISTED);
    expect(await node(folder, ['out/implicit.js'])).toMatch(implicit);
  });

  it("compiles the sample, checking the package's own types too, and it runs durably with no set-up", async () => {
    const folder = project(['sample.ts', 'shop.ts'], { skipLibCheck: false });
    expect(await node(folder, [tsc])).toBe('');
    const charged = (await node(folder, ['out/sample.js'])).includes('charged 39');
    // Its stop may come before the order is handled, and then the order is on disk.
    const app = await startApp({ provider: `file:${join(folder, '.beanpost')}` });
    expect(await app.admin.stats('orders')).toMatchObject({ current: charged ? 0 : 1, pending: 0 });
  });
});

describe('tsx', () => {
  it.each([
    ['legacy', withMetadata],
    ['standard', {}],
  ])('runs %s decorators, and since it emits no types, start names the class that needs a list', async (_, options) => {
    const folder = project(FIXTURES, options);
    expect(await node(folder, [tsx, 'listed.ts'])).toBe(LISTED);
    expect(await node(folder, [tsx, 'implicit.ts'])).toMatch(REFUSED);
  });
});

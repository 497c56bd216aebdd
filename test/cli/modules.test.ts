import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { project, root } from '../package/project.js';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { eventually } from '../support/wait.js';
import { commandIn } from './support.js';

const ORDERS = `
  import { queue } from 'beanpost';
  import { z } from 'zod';
  export const orders = queue('orders', { schema: z.object({ total: z.number() }) });`;

const STANDARD = `
  import { type Body, createApp, MessageDriven } from 'beanpost';
  import { orders } from './orders.js';
  class Till { readonly name: string = 'till'; }
  @MessageDriven(orders, { inject: [Till] })
  class PlaceOrder {
    constructor(private readonly till: Till) {}
    onMessage(order: Body<typeof orders>) { console.log(this.till.name, order.total); }
  }
  export default createApp({ beans: [PlaceOrder] });`;

const LEGACY = `
  import { type Body, MessageDriven } from 'beanpost';
  import { Container, inject } from 'inversify';
  import { orders } from '@shop/orders';
  const container = new Container();
  container.bind('name').toConstantValue('till');
  @MessageDriven(orders)
  class PlaceOrder {
    constructor(@inject('name') private readonly name: string) {}
    onMessage(order: Body<typeof orders>) { console.log(this.name, order.total); }
  }
  export default { beans: [PlaceOrder], container };`;

function projectWith(files: Record<string, string>, options: object = {}) {
  const cwd = project([], options);
  for (const [name, text] of Object.entries({ 'orders.ts': ORDERS, ...files })) writeFileSync(join(cwd, name), text);
  return { cwd, cli: commandIn(cwd) };
}

describe("an app's module", () => {
  it.each([
    ['standard', STANDARD, {}],
    ['legacy', LEGACY, { experimentalDecorators: true, paths: { '@shop/*': ['./*'] } }],
  ])('runs with %s decorators until SIGTERM', async (_, module, options) => {
    const { cwd, cli } = projectWith({ 'app.ts': module }, options);
    const { child, seen, ended } = cli.start('run app.ts');
    await eventually(() => expect(seen.err).toMatch(/\n/));
    expect(seen.err).toMatch(/^The console is at http:\/\/127\.0\.0\.1:\d+ and its token is in .*token\n$/);
    await cli.say('send orders {"total":7}');
    await eventually(() => expect(seen.out).toContain('till 7\n'));
    child.kill('SIGTERM');
    expect(await ended).toMatchObject({ code: 0, out: expect.stringContaining('"msg":"stopped"') });
    expect(existsSync(join(cwd, '.beanpost/running.json'))).toBe(false);
  });

  it("gives a stopped app's schemas and its AsyncAPI document, and runs no bean for that", async () => {
    const { cwd, cli } = projectWith({ 'app.ts': STANDARD });
    await (await startApp({ provider: `file:${join(cwd, '.beanpost')}` })).stop();
    expect(await cli.run('send orders {"total":"7"} --app app.ts')).toMatchObject({ code: 2 });
    expect(await cli.say('send orders {"total":7} --id a --app app.ts')).toBe('Sent a\n');
    expect(await cli.json('stats orders')).toMatchObject({ current: 1 });
    const document = JSON.parse(await cli.say('asyncapi app.ts --title Shop --api-version 2'));
    expect(document.info).toMatchObject({ title: 'Shop', version: '2' });
    expect(Object.values(document.channels)).toContainEqual(expect.objectContaining({ address: 'orders' }));
  });

  it.each([
    ['is missing', undefined, 2, 'no such file'],
    ['cannot be parsed', 'const a = ;', 1, 'app.ts:1:'],
    ['throws', '\nthrow new Error("no settings");', 1, 'app.ts:2:'],
    ['injects into a field', `import { inject } from 'inversify'; class A { @inject('a') a!: string }`, 2, 'with tsc'],
    ['exports the wrong thing', 'export default class Bean {}', 2, 'export default createApp'],
    [
      'starts its own app',
      `import { createApp } from 'beanpost'; export const app = createApp({ logger: false }); await app.start();`,
      2,
      'it starts its app',
    ],
  ])('is refused if it %s', async (_, module, code, text) => {
    const { cli } = projectWith(module === undefined ? {} : { 'app.ts': module });
    expect(await cli.run('run app.ts')).toEqual({ code, out: '', err: expect.stringContaining(text) });
  });
});

describe('the packed command', () => {
  it.skipIf(process.platform === 'win32')('runs by its link, and has the console with it', () => {
    const folder = tempFolder();
    const run = (file: string, ...args: string[]) => execFileSync(file, args, { cwd: folder, encoding: 'utf8' });
    // Packed from a copy, since packing would build `dist` again under the other tests.
    const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
    mkdirSync(join(folder, 'source'));
    writeFileSync(join(folder, 'source/package.json'), JSON.stringify({ ...manifest, scripts: {} }));
    run('cp', '-R', join(root, 'dist'), 'source');
    run('tar', '-xf', run('npm', 'pack', '--silent', './source').trim());
    symlinkSync(join(root, 'node_modules'), join(folder, 'package/node_modules'));
    chmodSync(join(folder, 'package', manifest.bin.beanpost), 0o755); // As an installer does.
    symlinkSync(join('package', manifest.bin.beanpost), join(folder, 'beanpost'));
    expect(run('./beanpost', '--version')).toBe(`${manifest.version}\n`);
    expect(run('./beanpost', '--help')).toContain('Examples:');
    expect(existsSync(join(folder, 'package/dist/console/main.js'))).toBe(true);
  });
});

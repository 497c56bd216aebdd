import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { doorTo } from '../bridge/support.js';
import { tempFolder } from '../support/folders.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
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

describe.each(['rabbitmq', 'bridge'])('the %s example', (name) => {
  it('says what to set when it has no broker', async () => {
    await expect(node(root, [tsx, `examples/${name}/main.ts`], { RABBITMQ_URL: '' })).rejects.toThrow(
      /main\.ts\nSet RABBITMQ_URL .*\n+$/,
    );
  });
});

describe.each(brokers)('on $name', (broker) => {
  it("the rabbitmq example runs the orders example's beans to the same end", async () => {
    const { url } = await freshVhost(broker);
    const printed = await node(root, [tsx, 'examples/rabbitmq/main.ts'], { RABBITMQ_URL: url });
    const output = stripVTControlCharacters(printed);
    const shipped = [...output.matchAll(/ShipOrder: shipped order-\w+-(\d)/g)].map(([, number]) => number);
    expect(shipped.toSorted()).toEqual(['1', '2', '3']);
    expect(shipped.indexOf('1')).toBeLessThan(shipped.indexOf('2'));
    expect(output).toMatch(/orders\.errors holds 1,.*\n.*stopped$/);
  });

  it('the bridge example stores sales while the broker is down, and books them once it is up', async () => {
    const door = await doorTo(broker, (await freshVhost(broker)).vhost);
    const env = { ...process.env, RABBITMQ_URL: door.url, BEANPOST_URL: `file:${tempFolder()}` };
    const child = spawn(process.execPath, ['--import', 'tsx', 'examples/bridge/main.ts'], { cwd: root, env });
    onTestFinished(() => void child.kill('SIGKILL'));
    const closed = once(child, 'close');
    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        output += chunk;
      });
    }
    await eventually(() => expect(output).toContain('till: degraded, with 3 waiting'));
    door.open();
    expect(await closed).toEqual([0, null]);
    expect(output).toMatch(/is forwarded\noffice: booked tea\noffice: booked scone\noffice: booked jam\n$/);
  });
});

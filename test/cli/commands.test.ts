import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { notes, numbered, orders, serve, spare } from '../server/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { appAndCommand, commandIn } from './support.js';

describe('against a running app', () => {
  it('finds a parked order, tells why, and replays it mended', async () => {
    const { app, cli, placed } = await appAndCommand();
    expect(await cli.say('send orders {"total":-1} --id bad')).toBe('Sent bad\n');
    await messagesIn(app, 'orders.errors', 1);
    const stats = await cli.say('stats');
    expect(stats).toMatch(/^orders\.errors +queue +1 +0 +1 /m);
    expect(stats).toMatch(/^PlaceOrder +orders +running +0\/1 +0 +0 +1$/m);
    const [, cause] =
      /^(\w+) +1 +orders +business .* the total is negative$/m.exec(await cli.say('failures orders.errors')) ?? [];
    expect(await cli.say(`browse orders.errors --cause ${cause}`)).toMatch(/^bad .*negative +\{"total":-1\}$/m);
    expect(await cli.run('replay orders.errors --id bad --body {"total":"1"}')).toMatchObject({
      code: 2,
      err: expect.stringContaining('body.total'),
    });
    expect(await cli.say('replay orders.errors --id bad --body {"total":1}')).toBe('Replayed 1 message\n');
    await eventually(() => expect(placed).toEqual([1]));
  });

  it('sends headers, text from an editor, and bytes as they are', async () => {
    const { app, cli, cwd } = await appAndCommand();
    writeFileSync(join(cwd, 'marked.json'), '\ufeff{"n":1}\r\n');
    writeFileSync(join(cwd, 'wide.json'), '{"n":1}', 'utf16le');
    await cli.say(
      'send notes --file marked.json --property a=1 --property b:=1 --priority 9 --type t --correlation-id c',
    );
    await cli.say('send notes --file marked.json --content-type application/octet-stream');
    expect(await cli.run('send notes --file wide.json')).toMatchObject({
      code: 2,
      err: expect.stringContaining('UTF-8'),
    });
    expect(await messagesIn(app, notes, 2)).toMatchObject([
      { body: { n: 1 }, properties: { a: '1', b: 1 }, priority: 9, type: 't', correlationId: 'c' },
      { body: Buffer.from('\ufeff{"n":1}\r\n') },
    ]);
  });

  it('pages, moves, deletes and purges', async () => {
    const { app, cli } = await appAndCommand();
    await app.admin.import(notes, numbered(6));
    const { cursor } = await cli.json('browse notes -n 4');
    expect((await cli.json(`browse notes --cursor ${cursor}`)).messages).toMatchObject([{ id: 'm4' }, { id: 'm5' }]);
    expect(await cli.json('move notes spare --id m0 --id m1')).toEqual({ count: 2 });
    expect(await cli.run('delete notes m2 m0')).toMatchObject({ code: 1, out: 'Deleted 1 message\n' });
    expect(await cli.say('purge notes --yes --search m3')).toBe('Deleted 1 message\n');
    expect(await messagesIn(app, notes, 2)).toMatchObject([{ id: 'm4' }, { id: 'm5' }]);
    await messagesIn(app, spare, 2);
  });

  it('pauses, resumes and changes a concurrency', async () => {
    const { app, cli } = await appAndCommand();
    await cli.say('pause orders');
    expect((await cli.json('stats orders')).paused).toEqual(['consumption']);
    await Promise.all([cli.say('resume orders'), cli.say('concurrency PlaceOrder 5')]);
    expect((await app.admin.stats(orders)).paused).toEqual([]);
    expect(await app.admin.beans()).toMatchObject([{ concurrency: 5 }]);
  });

  it('exits with 2 for bad usage and 1 for a failure, and takes no message by a slip', async () => {
    const { app, cli } = await appAndCommand();
    await app.send(notes, 'kept');
    const cases: [string, number, string][] = [
      ['stat', 2, 'Did you mean stats?'],
      ['purge notes', 2, 'Pass --yes'],
      ['purge notes --yes --selector ', 2, '--selector is empty'],
      ['purge .. --yes', 2, 'cannot be reached'],
      ['move notes spare', 2, 'either --all'],
      ['import notes missing.jsonl', 2, 'no such file'],
      ['export notes missing/notes.jsonl', 2, 'cannot be written'],
      ['move notes spar --all --json', 1, '{"error":{"code":"UNKNOWN_DESTINATION"'],
    ];
    const ends = await Promise.all(cases.map(([line]) => cli.run(line)));
    expect(ends).toEqual(cases.map(([, code, text]) => ({ code, out: '', err: expect.stringContaining(text) })));
    await messagesIn(app, notes, 1);
  });
});

describe("on a stopped app's store", () => {
  it('finds and replays a parked order, which the app then handles', async () => {
    const { app, cli, provider, cwd } = await appAndCommand();
    await app.send(orders, { total: -1 }, { id: 'bad' });
    await messagesIn(app, 'orders.errors', 1);
    await app.stop();
    writeFileSync(join(cwd, 'mended.json'), '{"total":3}');
    expect(await cli.say('stats')).toMatch(/^orders\.errors +queue +1 /m);
    expect((await cli.json('failures orders.errors')).groups).toMatchObject([{ count: 1 }]);
    expect(await cli.say('browse orders.errors --search negative')).toMatch(/^bad /m);
    await cli.say('replay orders.errors --id bad --body-file mended.json');
    const { placed } = await serve({ provider });
    await eventually(() => expect(placed).toEqual([3]));
  });

  it('deletes, purges, pauses, backs up and resumes', async () => {
    const { app, cli, provider, cwd } = await appAndCommand();
    await app.admin.import(notes, numbered(3));
    await app.stop();
    expect(await cli.run('concurrency PlaceOrder 2')).toMatchObject({
      code: 1,
      err: expect.stringContaining('Start it'),
    });
    for (const line of ['delete notes m0', 'purge notes -y --search m2', 'pause notes', 'backup copy', 'resume notes'])
      await cli.say(line);
    const again = await startApp({ provider });
    expect(await messagesIn(again, 'notes', 1)).toMatchObject([{ id: 'm1' }]);
    expect((await again.admin.stats('notes')).paused).toEqual([]);
    const copy = await startApp({ provider: `file:${join(cwd, 'copy')}` });
    expect(await copy.admin.stats('notes')).toMatchObject({ current: 1, paused: ['consumption'] });
  });
});

describe.each(brokers)('on $name, with no app running', (broker) => {
  it('looks, exports, imports and replays', async () => {
    const { url } = await freshVhost(broker);
    const { app } = await serve({ provider: url, http: undefined });
    await app.send(orders, { total: -1 }, { id: 'bad' });
    await messagesIn(app, 'orders.errors', 1);
    await app.stop();
    const cli = commandIn(tempFolder(), { BEANPOST_URL: url });
    expect(await cli.say('stats')).toContain('RabbitMQ cannot list its queues');
    expect(await cli.json('export orders.errors errors.jsonl')).toEqual({ count: 1 });
    expect(await cli.json('purge orders.errors --yes')).toEqual({ count: 1 });
    expect(await cli.json('import orders.errors errors.jsonl')).toEqual({ count: 1 });
    expect(await cli.json('replay orders.errors --id bad --body {"total":2}')).toEqual({ count: 1 });
    expect(await cli.run('backup copy')).toMatchObject({ code: 1, err: expect.stringContaining('Only a file store') });
    const { placed } = await serve({ provider: url, http: undefined });
    await eventually(() => expect(placed).toEqual([2]));
  });

  it('keeps a refused password to itself', async () => {
    const ended = await commandIn(tempFolder()).run(`stats --provider amqp://guest:Qz7%40Xw8@127.0.0.1:${broker.port}`);
    expect(ended).toMatchObject({ code: 1, err: expect.stringContaining(`127.0.0.1:${broker.port}`) });
    expect(ended.err + ended.out).not.toMatch(/Qz7|Xw8/);
  });
});

import { randomBytes } from 'node:crypto';
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { builtIn, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { node, project, root } from '../package/project.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';
import { freshDatabase, ownPostgres, runSql, sharedPostgres } from '../support/postgres.js';
import { bodiesIn, hasProblem, work } from './store-support.js';

const refusal = (code: string, message: RegExp) => ({ code, message: expect.stringMatching(message) });

describe('the package "pg"', () => {
  it('is not loaded by an app that has no use for it', async () => {
    const program = `
      import { createRequire } from 'node:module';
      import { createApp } from 'beanpost';
      const app = createApp({ provider: 'memory:', logger: false });
      await app.start();
      const loaded = Object.keys(createRequire(import.meta.url).cache);
      console.log(['pino', 'pg'].filter((name) => loaded.some((path) => path.split(/[\\\\/]/).includes(name))).join());
      await app.stop();`;
    expect(await node(project([]), ['--input-type=module', '--eval', program])).toBe('pino');
  });

  it('is asked for by name where it is missing', async () => {
    const folder = tempFolder();
    for (const name of ['dist', 'package.json']) cpSync(join(root, name), join(folder, name), { recursive: true });
    mkdirSync(join(folder, 'node_modules'));
    for (const name of readdirSync(join(root, 'node_modules')).filter((each) => each !== 'pg')) {
      symlinkSync(join(root, 'node_modules', name), join(folder, 'node_modules', name), 'junction');
    }
    const program = `
      import { createApp } from 'beanpost';
      await createApp({ provider: 'postgres://db.invalid/shop', logger: false }).start().catch((error) => console.log(error.message));`;
    expect(await node(folder, ['--input-type=module', '--eval', program])).toMatch(/Run: npm install pg$/);
  });
});

describe('the URL of a PostgreSQL store', () => {
  it.each(['schema=a"b', "schema=x';DROP", 'schema=Upper', 'schema=', `schema=${'a'.repeat(64)}`, 'standby=yes'])(
    'is refused with %s',
    (query) => {
      expect(() => builtIn({ store: `postgres://db.invalid/shop?${query}` })).toThrow(/"(schema|standby)" must/);
    },
  );

  it.each([
    'postgres://app:hunter#two@db.invalid/shop',
    'postgres://app:hunter/two@db.invalid/shop',
    'postgres://app:x@hunter/two@db.invalid/shop',
    'postgres://app:x@hunter?two@db.invalid/shop',
    'postgres://app:x@hunter#two@db.invalid/shop',
    'postgres:app:hunter',
  ])('is refused, and not shown, as %s', async (store) => {
    const error = await (async () => builtIn({ store }))().catch((thrown) => thrown);
    expect(error.message).toMatch(/percent-encoded/);
    expect(inspect(error, { depth: null })).not.toMatch(/hunter/);
  });
});

describe.runIf(sharedPostgres)('a PostgreSQL store', () => {
  it('works with an awkward password, and shows no part of it', async () => {
    const server = await ownPostgres();
    const password = 'hunter@two#three:four%';
    await runSql(server.url(), `CREATE ROLE app LOGIN PASSWORD '${password}'; CREATE SCHEMA mine AUTHORIZATION app`);
    const [{ hba_file }] = await runSql(server.url(), 'SHOW hba_file');
    writeFileSync(hba_file, 'host all postgres 127.0.0.1/32 trust\nhost all app 127.0.0.1/32 scram-sha-256\n');
    await server.kill('SIGINT');
    await server.start();
    const urlWith = (secret: string, schema = 'mine') =>
      `postgres://app:${secret}@127.0.0.1:${server.port}/postgres?schema=${schema}`;
    const { lines, logger } = recordLogs('trace');
    const failure = (provider: string) => startApp({ provider, logger }).catch((error) => error);
    const encoded = encodeURIComponent(password);
    const provider = builtIn({ store: urlWith(encoded.replace('%25', '%')) });
    const app = await startApp({ provider, logger });
    await app.send(work, 'sent');
    const errors = await Promise.all([urlWith(encoded), urlWith(`${encoded}x`), urlWith(encoded, 'new')].map(failure));
    await server.kill();
    await hasProblem(app, /no connection/);
    errors.push(await failure(urlWith(encoded)));
    expect(errors).toMatchObject([
      refusal('STORE_LOCKED', /in use/),
      refusal('CONNECTION_FAILED', /password authentication failed/),
      refusal('STORE_FAILED', /permission denied.*Grant the role CREATE/),
      refusal('CONNECTION_FAILED', /ECONNREFUSED/),
    ]);
    const shown = inspect([errors, lines, app, app.health(), provider], { depth: null, showHidden: true });
    expect(shown).not.toMatch(/hunter|three/);
  });

  it('refuses a newer format, and leaves it as it was', async () => {
    const provider = await freshDatabase();
    await (await startApp({ provider })).stop();
    const before = await runSql(provider, 'UPDATE beanpost_broker.store SET version = 2 RETURNING *');
    await expect(startApp({ provider })).rejects.toMatchObject(refusal('STORE_TOO_NEW', /version 2.*Upgrade/));
    expect(await runSql(provider, 'SELECT * FROM beanpost_broker.store')).toEqual(before);
  });

  it.each(['store', 'messages'])('refuses a schema with a table "%s" of something else', async (table) => {
    const url = await freshDatabase();
    await runSql(url, `CREATE TABLE ${table} (name text)`);
    await expect(startApp({ provider: `${url}?schema=public` })).rejects.toThrow(/Give the store its own/);
    expect(await runSql(url, `SELECT tablename FROM pg_tables WHERE schemaname = 'public'`)).toHaveLength(1);
  });

  it('refuses a server that is read-only', async () => {
    const provider = `${await freshDatabase()}?options=-c default_transaction_read_only=on`;
    await expect(startApp({ provider })).rejects.toMatchObject(refusal('CONNECTION_FAILED', /read-only/));
  });

  it("overrides the database's settings that would weaken a commit or cut it short", async () => {
    const provider = await freshDatabase();
    await (await startApp({ provider })).stop();
    await runSql(
      provider,
      `CREATE TABLE seen (settings text);
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO seen VALUES (current_setting('synchronous_commit') || ' ' || current_setting('statement_timeout'));
        RETURN NULL;
      END $$;
      CREATE TRIGGER note AFTER INSERT ON beanpost_broker.messages EXECUTE FUNCTION note();
      ALTER DATABASE ${provider.split('/').at(-1)} SET synchronous_commit = off;
      ALTER DATABASE ${provider.split('/').at(-1)} SET statement_timeout = '20s'`,
    );
    await (await startApp({ provider })).send(work, 'sent');
    expect(await runSql(provider, 'SELECT * FROM seen')).toEqual([{ settings: 'on 0' }]);
  });

  it('keeps awkward and large messages through a restart, in a schema named like a keyword', async () => {
    const provider = `${await freshDatabase()}?schema=select`;
    const bodies = ['a\0b', { 'k\0': "'); DROP TABLE messages; --\\" }, '🫘'.repeat(1_000_000)];
    const bytes = randomBytes(12 * 1024 * 1024);
    const first = await startApp({ provider });
    const options = { properties: { text: 'a\0b' }, correlationId: `"'\\`, timeToLive: 3_600_000.5 };
    for (const [index, body] of bodies.entries()) await first.send(work, body, { ...options, id: `"${index}'` });
    await first.send(queue('bytes'), bytes);
    await first.stop();
    const second = await startApp({ provider });
    expect(await bodiesIn(second)).toEqual(bodies);
    expect((await messagesIn(second, work, 3))[0]).toMatchObject({ id: `"0'`, properties: options.properties });
    expect(bytes.equals((await bodiesIn(second, 'bytes'))[0] as Uint8Array)).toBe(true);
  });
});

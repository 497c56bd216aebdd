import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { type App, type Context, createApp, MessageDriven, queue } from 'beanpost';
import pg from 'pg';
import { expect, onTestFinished } from 'vitest';
import { recordLogs } from '../support/logs.js';
import { freshDatabase, runSql, sharedPostgres } from '../support/postgres.js';
import { startProxy } from '../support/proxy.js';
import { eventually } from '../support/wait.js';

export const work = queue('work');

export function beanOn(destination: typeof work, onMessage: (body: unknown, ctx: Context) => unknown, concurrency = 1) {
  return MessageDriven(destination, { concurrency })(
    class Worker {
      onMessage(body: unknown, ctx: Context) {
        return onMessage(body, ctx);
      }
    },
  );
}

export async function bodiesIn(app: App, name = 'work') {
  const bodies: unknown[] = [];
  let cursor: string | undefined;
  do {
    const page = await app.admin.browse(name, { cursor, limit: 1000 });
    bodies.push(...page.messages.map(({ body }) => body));
    cursor = page.cursor;
  } while (cursor !== undefined);
  return bodies;
}

export function hasProblem(app: App, pattern: RegExp) {
  return eventually(() => expect(app.health()).toEqual({ status: 'down', problems: [expect.stringMatching(pattern)] }));
}

export const isUp = (app: App) => eventually(() => expect(app.health()).toEqual({ status: 'up', problems: [] }));

/** Resolves once the app is standing by. */
export async function startStandby(url: string) {
  const { lines, logger } = recordLogs();
  const app = createApp({ provider: `${url}?standby=true`, logger, destinations: [work] });
  onTestFinished(async () => void (await app.stop({ timeout: 0 })));
  const started = app.start();
  started.catch(() => {});
  await eventually(() => expect(lines.map(({ msg }) => msg)).toContain('the store has another owner; standing by'));
  return { app, started };
}

/** An empty database, and the same through a proxy. */
export async function proxiedDatabase() {
  const [url, proxy] = await Promise.all([freshDatabase(), startProxy(sharedPostgres?.port as number)]);
  return { url, proxy, proxied: proxy.front(url) };
}

export async function sessionsOf(url: string, condition = 'true') {
  const text = `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'beanpost'`;
  return (await runSql(url, `${text} AND ${condition}`)).map(({ pid }) => pid as number);
}

export async function storedIds(url: string) {
  return (await runSql(url, 'SELECT id FROM beanpost_broker.messages ORDER BY seq')).map(({ id }) => id as string);
}

/** Holds the store's next write inside the server, until `release`. */
export async function blockWrites(url: string) {
  const client = new pg.Client(url);
  await client.connect();
  onTestFinished(() => client.end());
  await client.query('BEGIN; LOCK beanpost_broker.messages IN SHARE MODE');
  return {
    reached: () => eventually(async () => expect(await sessionsOf(url, `wait_event_type = 'Lock'`)).toHaveLength(1)),
    release: () => client.query('COMMIT'),
  };
}

/** Runs `store-forwarder.js` until it is killed or the test ends. */
export function runForwarder(url: string, name: string) {
  const child = fork(fileURLToPath(new URL('store-forwarder.js', import.meta.url)), [url, name], { execArgv: [] });
  const reports: string[] = [];
  child.on('message', (report) => reports.push(report as string));
  const closed = once(child, 'close');
  const kill = async () => {
    child.kill('SIGKILL');
    await closed;
  };
  onTestFinished(kill);
  return { child, reports, closed, kill };
}

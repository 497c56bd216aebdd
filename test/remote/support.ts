import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { type App, type AppOptions, type HttpOptions, type Provider, type Role, remote } from 'beanpost';
import { expect, onTestFinished } from 'vitest';
import type { Spec } from '../../src/core/destination-spec.js';
import { queueSpec, Rig } from '../provider/rig.js';
import { testEnvironment } from '../support/providers.js';
import { startProxy } from '../support/proxy.js';
import { startServer, TOKEN } from '../support/remote.js';
import { eventually } from '../support/wait.js';

export const jobs = queueSpec('jobs');

/** A client that speaks the provider contract, with no app above it. */
export async function openRig(create: () => Provider, ...specs: Spec[]) {
  const rig = new Rig(create, testEnvironment(), specs);
  onTestFinished(() => rig.provider?.close());
  await rig.open();
  return rig;
}

/** A proxy in front of a server, and a maker of clients that go through it. */
export async function proxyTo(port: number) {
  const proxy = await startProxy(port);
  const url = `ws://127.0.0.1:${proxy.port}`;
  return { proxy, url, provider: () => remote({ urls: url, token: TOKEN }) };
}

/** A server behind a proxy. `restart` stops it, and resolves to the next one; its clients wait for `proxy.pass()`. */
export async function proxiedServer(http: HttpOptions = {}, options: AppOptions = {}) {
  const { server, port, provider: direct } = await startServer(http, options);
  const front = await proxyTo(port);
  const restart = async (nextOptions = options) => {
    await server.stop();
    front.proxy.refuse();
    const next = await startServer(http, nextOptions);
    front.proxy.aim(next.port);
    front.proxy.refuse();
    return next;
  };
  return { ...front, server, direct, restart };
}

export const tokenOf = (user: string) => `the-token-of-${user}-for-tests`;

/** The options of a server with one user for each role, of the same name. */
export function usersWith(roles: Record<string, Role>): HttpOptions {
  return { roles, users: Object.fromEntries(Object.keys(roles).map((role) => [role, { token: tokenOf(role), role }])) };
}

export async function idsIn(app: App, name = 'jobs') {
  return (await app.admin.browse(name, { limit: 10_000 })).messages.map(({ id }) => id);
}

export function reaches(app: App, name: string, stats: object) {
  return eventually(async () => expect(await app.admin.stats(name)).toMatchObject(stats));
}

export function isConnected({ provider }: Rig, connection: 'up' | 'down') {
  return eventually(() => expect(provider.health().connection).toBe(connection));
}

/** `'done'`, or the code that it rejects with. */
export function outcomeOf(work: Promise<unknown>): Promise<string> {
  return work.then(
    () => 'done',
    (error) => error.code ?? String(error),
  );
}

/** Runs one of `programs/` until it ends or the test does, and resolves once it has started. */
export async function runProgram(name: string, settings: object, execArgv: string[] = []) {
  const path = fileURLToPath(new URL(`programs/${name}.js`, import.meta.url));
  const env = { ...process.env, BEANPOST_TOKEN: TOKEN };
  const child = fork(path, [JSON.stringify(settings)], { env, execArgv });
  /** The signal that ended it, or its exit code. */
  const ended = once(child, 'exit').then(([code, signal]) => String(signal ?? code));
  const reports: unknown[] = [];
  const kill = () => {
    child.kill('SIGKILL');
    return ended;
  };
  onTestFinished(async () => void (await kill()));
  child.on('message', (report) => reports.push(report));
  await Promise.race([once(child, 'message'), ended.then((how) => Promise.reject(new Error(`${name} ended: ${how}`)))]);
  const { port } = reports.shift() as { port: number };
  /** It is only told to stop its app, and must then end by itself. */
  const stop = () => {
    child.disconnect();
    return ended;
  };
  return { child, port, reports, kill, stop };
}

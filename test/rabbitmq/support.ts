import { fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import amqp from 'amqplib';
import {
  type App,
  type AppOptions,
  type BeanClass,
  type BeanSettings,
  type ConnectionEvent,
  type Context,
  type Destination,
  MessageDriven,
} from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { startProxy } from '../support/proxy.js';
import { brokers, freshVhost, manage } from '../support/rabbitmq.js';
import type { SharedBroker } from '../support/rabbitmq-setup.js';
import { eventually } from '../support/wait.js';

/** `describe.each(brokers)`, with a skipped test where none is installed, since a file with no tests fails. */
export function onEachBroker(subject: string, tests: (broker: SharedBroker) => void) {
  if (brokers.length === 0) it.skip(`${subject} needs RabbitMQ`, () => {});
  describe.each(brokers.map((broker) => [broker.name, broker] as const))(`${subject}, on %s`, (_, each) => tests(each));
}

export function bean(destination: Destination, options: BeanSettings, handle: (body: never, ctx: Context) => unknown) {
  class TestBean {
    onMessage(body: unknown, ctx: Context) {
      return handle(body as never, ctx);
    }
  }
  MessageDriven(destination, options)(TestBean);
  return TestBean as BeanClass;
}

/** A fresh virtual host: `url` goes through the proxy, and `directUrl` does not. */
export async function proxiedVhost(broker: SharedBroker) {
  const { vhost, url } = await freshVhost(broker);
  const proxy = await startProxy(broker.port);
  return { vhost, proxy, url: proxy.front(url), directUrl: url };
}

/** An app, and the connection events that it has reported. */
export async function watchedApp(options: AppOptions) {
  const events: ConnectionEvent[] = [];
  const app = await startApp({ ...options, onConnectionEvent: (event) => events.push(event) });
  return { app, events, types: () => events.map(({ type }) => type) };
}

export function becomes(app: App, status: 'up' | 'down') {
  return eventually(() => expect(app.health()).toMatchObject({ status }));
}

/** A plain amqplib channel, as another program would have. */
export async function plainChannel(url: string) {
  const connection = await amqp.connect(url, { noDelay: true });
  connection.on('error', () => {});
  onTestFinished(() => connection.close().catch(() => {}));
  return (await connection.createConfirmChannel()).on('error', () => {});
}

export async function namesIn(broker: SharedBroker, vhost: string, kind: 'queues' | 'exchanges') {
  const all: { name: string }[] = await manage(broker, 'GET', `${kind}/${vhost}`);
  return all.flatMap(({ name }) => (name === '' || name.startsWith('amq.') ? [] : name)).sort();
}

export function aborted(signal: AbortSignal) {
  return signal.aborted ? Promise.resolve() : once(signal, 'abort');
}

/** What `programs/worker.js` is sent. */
export interface Job {
  name: string;
  unit?: string;
  /** `hang` holds only the first delivery. */
  act?: 'fail' | 'die' | 'hang';
}

export interface JournalEntry extends Job {
  event: 'start' | 'end';
  pid: number;
  time: number;
  redelivered: boolean;
}

/** Starts worker processes on the queue "work". They write to one journal, so its order is the order of events. */
export function workforce(settings: { urls: string | string[]; ordered?: boolean; options?: BeanSettings }) {
  const file = join(tempFolder(), 'journal');
  const journal = (): JournalEntry[] =>
    (existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : []).map((line) => JSON.parse(line));

  function hire() {
    const path = fileURLToPath(new URL('programs/worker.js', import.meta.url));
    const child = fork(path, [JSON.stringify({ ...settings, file })], { execArgv: [] });
    /** The signal that ended it, or its exit code. */
    const ended = once(child, 'exit').then(([code, signal]) => String(signal ?? code));
    const reports: unknown[] = [];
    child.on('message', (report) => reports.push(report));
    const kill = () => {
      child.kill('SIGKILL');
      return ended;
    };
    onTestFinished(async () => void (await kill()));
    const reported = (report: string) => eventually(() => expect(reports).toContain(report));
    return { pid: child.pid, ended, kill, reports, reported, tell: (order: 'send' | 'stop') => child.send(order) };
  }

  const starts = (name: string) => journal().filter((entry) => entry.event === 'start' && entry.name === name);
  const handled = () => journal().flatMap(({ event, name }) => (event === 'end' ? name : []));
  return { hire, journal, starts, handled };
}

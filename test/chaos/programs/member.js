// One process of the workload. Its roles say whether it sends, works, bridges or serves as the broker.
import { readdirSync } from 'node:fs';
import { createApp, rabbitmq } from 'beanpost';
import { pino } from 'pino';
import { archivists, toArchive, workers } from './beans.js';
import { endPools, withOutbox } from './databases.js';
import { jobs, orders, quotes } from './destinations.js';
import { SEND_TIMEOUT, Sender } from './sender.js';
import { call, record, settings } from './witness.js';

/** Short, so that a stall of a few seconds can end a connection. */
const HEARTBEAT = '1s';
const STOP_TIMEOUT = 2_000;
/** After the handlers, each part of an app has a few seconds to close. */
const STOP_DEADLINE = STOP_TIMEOUT + 30_000;

const has = (role) => settings.roles.includes(role);
const { provider: url, life } = settings;
const app = createApp({
  provider: url.startsWith('amqp') ? rabbitmq({ urls: url, heartbeat: HEARTBEAT }) : url,
  beans: [...(has('worker') ? workers : []), ...(has('bridge') ? archivists : [])],
  bridges: has('bridge') ? [toArchive] : [],
  destinations: has('sender') ? [orders, jobs, quotes] : [],
  resources: has('sender') ? [withOutbox] : [],
  http: has('broker') ? { port: settings.port, broker: { heartbeat: HEARTBEAT } } : undefined,
  producers: { timeout: SEND_TIMEOUT },
  stopTimeout: STOP_TIMEOUT,
  logger: pino({ base: { life } }, pino.destination({ dest: settings.log, sync: true })),
  onConnectionEvent: ({ type, reason }) => {
    if (type === 'disconnected' || type === 'consumer-lost') record('disconnected', { reason });
  },
});
// A former owner of a store waits for its supervisor.
const sender = new Sender(app, { onStoreLost: () => commands.stop() });

let stopping;

const commands = {
  health: () => app.health(),
  rest: () => sender.rest(),
  poison: () => sender.sendJob('poison'),
  async backlog() {
    const all = await app.admin.destinations();
    const held = all.filter(({ name, current, pending }) => !name.startsWith('beanpost.') && current + pending > 0);
    return held.map(({ name, current, pending }) => ({ place: name, count: current + pending }));
  },
  measure() {
    globalThis.gc();
    const { heapUsed, external, rss } = process.memoryUsage();
    const handles = readdirSync('/dev/fd').length + process.getActiveResourcesInfo().length;
    return { heap: heapUsed + external, rss, handles };
  },
  /** The process must then end by itself, which shows that nothing was left open. */
  async stop() {
    void sender.rest();
    stopping ??= call('stop', STOP_DEADLINE, () => app.stop()).then(endPools);
    await stopping;
    process.channel.unref();
  },
};

process.on('disconnect', () => process.exit(1));
process.on('message', async ({ id, command, isBehind }) => {
  sender.isBehind = isBehind ?? sender.isBehind;
  if (!command) return;
  try {
    process.send({ id, answer: await commands[command]() });
  } catch (error) {
    process.send({ id, error: error.message });
  }
});
process.send('listening');

try {
  await call('start', undefined, () => app.start());
  if (has('sender') && !settings.isResting) sender.start();
} catch (error) {
  if (error.code !== 'STOPPED') await commands.stop();
}

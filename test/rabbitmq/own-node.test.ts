import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BusinessError, queue, rabbitmq } from 'beanpost';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { drained, messagesIn, startApp } from '../support/apps.js';
import { freshVhost, manage } from '../support/rabbitmq.js';
import { type RabbitCluster, startRabbitMq } from '../support/rabbitmq-node.js';
import type { SharedBroker } from '../support/rabbitmq-setup.js';
import { freePort } from '../support/servers.js';
import { holdTimeouts, untimed, withTimePassing } from '../support/time.js';
import { eventually, gate } from '../support/wait.js';
import { aborted, bean, becomes, namesIn, onEachBroker, plainChannel, watchedApp, workforce } from './support.js';

const work = queue('work');
/** A node can take over a minute to start on a busy machine. */
const BOOTING = { timeout: 180_000 };

function makeCertificates(folder: string) {
  const openssl = (command: string) => execFileSync('openssl', command.split(' '), { cwd: folder, stdio: 'pipe' });
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes';
  writeFileSync(join(folder, 'names'), 'subjectAltName = IP:127.0.0.1\n');
  openssl(`req -x509 ${newKey} -keyout ca.key -out ca.pem -subj /CN=authority`);
  for (const name of ['server', 'client']) {
    openssl(`req ${newKey} -keyout ${name}.key -out ${name}.csr -subj /CN=${name}`);
    openssl(`x509 -req -in ${name}.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out ${name}.pem`);
  }
}

onEachBroker('a node of its own', (shared) => {
  let node: RabbitCluster['nodes'][number];
  let broker: SharedBroker;
  let folder: string;
  let tlsPort: number;

  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'beanpost-tls-'));
    makeCertificates(folder);
    tlsPort = await freePort();
    const config = [
      'max_message_size = 100000',
      `listeners.ssl.1 = 127.0.0.1:${tlsPort}`,
      `ssl_options.cacertfile = ${join(folder, 'ca.pem')}`,
      `ssl_options.certfile = ${join(folder, 'server.pem')}`,
      `ssl_options.keyfile = ${join(folder, 'server.key')}`,
      'ssl_options.verify = verify_peer',
      'ssl_options.fail_if_no_peer_cert = true',
      'ssl_cert_login_from = common_name',
      'auth_mechanisms.1 = PLAIN',
      'auth_mechanisms.2 = EXTERNAL',
    ];
    const plugins = ['rabbitmq_management', 'rabbitmq_auth_mechanism_ssl'];
    const cluster = await startRabbitMq(shared.bin, { plugins, config });
    node = cluster.nodes[0] as typeof node;
    broker = { ...shared, port: node.port, httpPort: node.httpPort };
    return async () => {
      await cluster.stop();
      rmSync(folder, { recursive: true });
    };
  }, BOOTING.timeout);

  describe('with TLS', () => {
    const read = (name: string) => readFileSync(join(folder, name));
    const identity = () => ({ cert: read('client.pem'), key: read('client.key') });

    it('logs a client in by its certificate', async () => {
      const { vhost } = await freshVhost(broker);
      await manage(broker, 'PUT', 'users/client', { password_hash: '', tags: '' });
      await manage(broker, 'PUT', `permissions/${vhost}/client`, { configure: '.*', write: '.*', read: '.*' });
      const urls = `amqps://127.0.0.1:${tlsPort}/${vhost}`;
      const provider = rabbitmq({ urls, tls: { ca: read('ca.pem'), ...identity() } });
      const app = await startApp({ provider, beans: [bean(work, {}, () => 'answer')] });
      expect(await app.request(work, 'question')).toBe('answer');
    });

    it('is refused by a client that does not trust it, and refuses one with no certificate', async () => {
      const urls = `amqps://127.0.0.1:${tlsPort}`;
      await expect(startApp({ provider: rabbitmq({ urls, tls: identity() }) })).rejects.toThrow(/certificate/);
      await expect(startApp({ provider: rabbitmq({ urls, tls: { ca: read('ca.pem') } }) })).rejects.toMatchObject({
        code: 'CONNECTION_FAILED',
      });
    });
  });

  it('fails only the send that is over its size limit', async () => {
    const app = await startApp({ provider: (await freshVhost(broker)).url, destinations: [work] });
    const outcomes = await Promise.allSettled(['a', 'x'.repeat(200_000), 'b'].map((body) => app.send(work, body)));
    expect(outcomes).toMatchObject([
      { status: 'fulfilled' },
      { reason: { code: 'MESSAGE_TOO_LARGE' } },
      { status: 'fulfilled' },
    ]);
    expect(new Set((await app.admin.browse(work)).messages.map(({ body }) => body))).toEqual(new Set(['a', 'b']));
  });

  it('closes the channel of a message held too long, which is reported and consumed again', async () => {
    const setLimits = (timeout: number, tick: number) =>
      node.ctl(
        'eval',
        `application:set_env([{rabbit, [{consumer_timeout, ${timeout}}, {channel_tick_interval, ${tick}}]}]).`,
      );
    await setLimits(1000, 200);
    onTestFinished(async () => void (await setLimits(1_800_000, 60_000)));
    const Bean = bean(work, {}, (_, { message, signal }) => (message.redelivered ? 'second' : aborted(signal)));
    const { app, events } = await watchedApp({ provider: (await freshVhost(broker)).url, beans: [Bean] });
    expect(await app.request(work, '')).toBe('second');
    expect(events.slice(1)).toEqual([
      { type: 'consumer-lost', subject: 'work', reason: expect.stringContaining('timed out') },
      { type: 'consumer-restored', subject: 'work' },
    ]);
  });

  describe('short of memory', () => {
    /** Resolves to what ends the alarm. */
    async function raiseAlarm() {
      let clearing: Promise<unknown> | undefined;
      const clear = () => (clearing ??= node.ctl('set_vm_memory_high_watermark', '0.6'));
      onTestFinished(async () => void (await clear()));
      await node.ctl('set_vm_memory_high_watermark', 'absolute', '1');
      await eventually(() => expect(manage(broker, 'GET', 'health/checks/alarms')).rejects.toThrow('503'));
      return clear;
    }

    it('holds sends back and says so, while consumers go on acknowledging', async () => {
      const { url } = await freshVhost(broker);
      const [other, alarmed] = [queue('other'), gate()];
      const { app, types } = await watchedApp({
        provider: url,
        beans: [bean(work, {}, () => alarmed.opened)],
        destinations: [other],
        producers: { timeout: 300 },
      });
      await untimed(() => Promise.all(Array.from({ length: 50 }, (_, index) => app.send(work, index))));
      const clear = await raiseAlarm();
      const { release } = holdTimeouts();
      const sending = app.send(other, 'unknown');
      await becomes(app, 'down');
      release();
      await expect(sending).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      expect(app.health()).toEqual({ status: 'down', problems: [expect.stringContaining('blocking publishers')] });
      alarmed.open();
      await expect(withTimePassing(290, () => app.send(other, 'not sent'))).rejects.toMatchObject({ code: 'NOT_SENT' });
      await drained(app, work);
      await clear();
      await becomes(app, 'up');
      await untimed(() => app.send(other, 'after'));
      expect((await messagesIn(app, other, 2)).map(({ body }) => body)).toEqual(['unknown', 'after']);
      expect(types()).toEqual(['connected', 'blocked', 'unblocked']);
    });

    it('lets one worker stop and exit, and the next work off what it handed back', async () => {
      const { url } = await freshVhost(broker);
      const { hire, starts, handled } = workforce({ urls: url });
      const first = hire();
      const app = await startApp({ provider: url });
      await app.send(work, { name: 'held', act: 'hang' });
      for (const name of ['a', 'b', 'c']) await app.send(work, { name });
      await eventually(() => expect(starts('held')).toHaveLength(1));
      await raiseAlarm();
      first.tell('send');
      await first.reported('blocked');
      first.tell('stop');
      expect(await first.ended).toBe('0');
      expect(first.reports).not.toContain('gave up waiting for providers');
      hire();
      await eventually(() => expect(handled().sort()).toEqual(['a', 'b', 'c', 'held']));
    });
  });

  it('serves many requests at once after a restart, through one reply queue', BOOTING, async () => {
    const { url, vhost } = await freshVhost(broker);
    const Responder = bean(work, { concurrency: 4 }, (body: number) => {
      if (body < 0) throw new BusinessError('negative');
      return body * 2;
    });
    const app = await startApp({ provider: url, beans: [Responder] });
    expect(await app.request(work, 1)).toBe(2);
    await node.kill('SIGTERM');
    await becomes(app, 'down');
    await node.start();

    const numbers = Array.from({ length: 50 }, (_, index) => index);
    const failing = expect(app.request(work, -1, { timeout: '1h' })).rejects.toThrow('negative');
    expect(await Promise.all(numbers.map((n) => app.request(work, n)))).toEqual(numbers.map((n) => n * 2));
    await failing;
    const replyQueues = (await namesIn(broker, vhost, 'queues')).filter((name) => name.startsWith('beanpost.temp'));
    expect(replyQueues).toHaveLength(1);
    const channel = await plainChannel(url);
    // A change of prefetch replaces the consumer, so for a moment the count may differ.
    await eventually(async () => expect(await channel.checkQueue('work')).toMatchObject({ consumerCount: 1 }));
  });
});

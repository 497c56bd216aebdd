import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import amqp from 'amqplib';
import { bridge, queue, topic } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fail } from '../container/support.js';
import { node, project } from '../package/project.js';
import { shop } from '../postgres/support.js';
import { onEachBroker } from '../rabbitmq/support.js';
import { beanOn, input, output } from '../session/fixtures.js';
import { messagesIn, startApp } from '../support/apps.js';
import { sharedPostgres } from '../support/postgres.js';
import { providers } from '../support/providers.js';
import { freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';
import { refuse, startOn } from './support.js';

/** Registers the SDK for one test. */
function traced() {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => {
    for (const api of [trace, context, propagation]) api.disable();
  });
  const all = () => exporter.getFinishedSpans();
  const named = (name: string) => eventually(() => all().find((span) => span.name === name) ?? fail(`no ${name}`));
  /** Each span as "parent > name", sorted. */
  const tree = () =>
    all()
      .map(({ name, parentSpanContext }) => {
        const parent = all().find((span) => span.spanContext().spanId === parentSpanContext?.spanId);
        return `${parent?.name ?? ''} > ${name}`;
      })
      .sort();
  const becomes = (lines: string[]) => eventually(() => expect(tree()).toEqual(lines.toSorted()));
  return { all, named, becomes };
}

const within = <T>(name: string, work: () => Promise<T>) =>
  trace.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end()));

describe.each(providers)('tracing on $name', (under) => {
  it('makes one trace of a send, a retry, a replay, a request, a transaction and a bridge', async () => {
    const { all, becomes } = traced();
    const [ask, far] = [queue('ask'), queue('far', { provider: 'memory:' })];
    let runs = 0;
    const worker = beanOn(input, async (_, ctx) => {
      if (++runs < 3) return runs === 1 ? fail() : refuse();
      await within('query', async () => {});
      return void ctx.send(output, await ctx.request(ask, 1));
    });
    const beans = [worker, beanOn(ask, () => 2), beanOn(far, () => {})];
    const app = await startOn(under, { beans, bridges: [bridge({ from: output, to: far })] });
    await within('root', () => app.send(input, 1));
    await messagesIn(app, 'in.errors', 1);
    await app.admin.replay('in.errors');
    await becomes([
      ' > root',
      'root > send in',
      ...Array(3).fill('send in > process in'),
      'process in > query',
      'process in > send ask',
      'send ask > process ask',
      'process in > create out',
      'create out > process far',
    ]);
    expect(new Set(all().map((span) => span.spanContext().traceId)).size).toBe(1);
  });
});

describe('spans', () => {
  it('have the kinds and attributes of the messaging conventions', async () => {
    const { named } = traced();
    const news = topic('news');
    const app = await startApp({ beans: [beanOn(news, () => refuse('why'), { subscription: 'mail' })] });
    const id = await app.send(news, 'abc', { correlationId: 'talk' });
    const [send, process] = [await named('send news'), await named('process news')];
    const about = (operation: string) => ({
      'messaging.system': 'beanpost',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': 'news',
      'messaging.message.id': id,
      'messaging.message.conversation_id': 'talk',
    });
    expect([send.kind, process.kind]).toEqual([SpanKind.PRODUCER, SpanKind.CONSUMER]);
    expect(send.attributes).toEqual({ ...about('send'), 'messaging.message.body.size': 3 });
    expect(process.attributes).toEqual({
      ...about('process'),
      'messaging.destination.subscription.name': 'mail',
      'beanpost.delivery_count': 1,
      'error.type': 'BusinessError',
    });
    expect(process.status).toEqual({ code: SpanStatusCode.ERROR, message: 'why' });
    expect(process.links.map((link) => link.context.spanId)).toEqual([send.spanContext().spanId]);
  });

  it('link a batch to each of its sends', async () => {
    const { all, named } = traced();
    const app = await startApp({ beans: [beanOn(input, () => {}, { batch: { size: 2, wait: '1h' } })] });
    for (const n of [1, 2]) await app.send(input, n);
    const batch = await named('process in');
    const sends = all().filter(({ name }) => name === 'send in');
    expect(batch.parentSpanContext).toBeUndefined();
    expect(batch.attributes['messaging.batch.message_count']).toBe(2);
    expect(batch.links.map((link) => link.context.spanId)).toEqual(sends.map((span) => span.spanContext().spanId));
  });

  it("cover a session's listeners and receives", async () => {
    const { named, becomes } = traced();
    const app = await startApp();
    const session = app.createSession();
    (await session.createConsumer(input)).listen(async () => void (await app.send(output, 2)));
    await app.send(input, 1);
    await within('poll', async () => (await app.createSession().createConsumer(output)).receive());
    await becomes([' > send in', 'send in > process in', 'process in > send out', ' > poll', 'poll > receive out']);
    expect(await named('receive out')).toMatchObject({ kind: SpanKind.CLIENT, links: [{}] });
  });

  it('end with the error when a handler times out and never returns', async () => {
    const { named } = traced();
    const bean = beanOn(input, () => new Promise(() => {}), { timeout: 10, redelivery: { attempts: 1 } });
    await (await startApp({ beans: [bean] })).send(input, 1);
    expect((await named('process in')).attributes['error.type']).toBe('HANDLER_TIMEOUT');
  });

  it.runIf(sharedPostgres)('go on through the outbox', async () => {
    const { becomes } = traced();
    const { resources, add } = await shop();
    const worker = beanOn(input, (n, ctx) => add(n).then(() => void ctx.send(output, n)), { resources });
    const app = await startApp({ beans: [worker, beanOn(output, () => {})] });
    await app.send(input, 1);
    await becomes([' > send in', 'send in > process in', 'process in > create out', 'create out > process out']);
  });
});

onEachBroker('trace context', (broker) => {
  it("is read from another program's headers, and written to them", async () => {
    traced();
    const { url } = await freshVhost(broker);
    const bean = beanOn(input, (n, ctx) => void ctx.send(output, n));
    await startApp({ provider: url, beans: [bean], destinations: [output] });
    const connection = await amqp.connect(url);
    onTestFinished(() => connection.close());
    const channel = await connection.createChannel();
    const traceId = 'ab'.repeat(16);
    channel.sendToQueue('in', Buffer.from('1'), { headers: { traceparent: `00-${traceId}-${'cd'.repeat(8)}-01` } });
    const message = await eventually(async () => (await channel.get('out')) || fail());
    expect(message.properties.headers?.traceparent).toMatch(new RegExp(`^00-${traceId}-[0-9a-f]{16}-01$`));
  });
});

describe('without tracing', () => {
  it('nothing is loaded, or added to a message', async () => {
    const program = `
      import { createRequire } from 'node:module';
      import { createApp, queue } from 'beanpost';
      const app = createApp({ provider: 'memory:', logger: false });
      await app.start();
      await app.send(queue('in'), 1);
      const { messages } = await app.admin.browse('in');
      const loaded = Object.keys(createRequire(import.meta.url).cache).filter((path) => /opentelemetry/.test(path));
      console.log(JSON.stringify([messages[0].properties, loaded]));
      await app.stop();`;
    expect(await node(project([]), ['--input-type=module', '--eval', program])).toBe('[{},[]]');
  });

  it('a registered provider gets no spans', async () => {
    const { all } = traced();
    const app = await startApp({ tracing: false });
    await app.send(input, 1);
    expect((await messagesIn(app, input, 1))[0]?.properties).toEqual({});
    expect(all()).toEqual([]);
  });
});

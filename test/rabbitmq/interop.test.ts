import 'reflect-metadata';
import { Controller, Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, EventPattern, MessagePattern, RpcException, Transport } from '@nestjs/microservices';
import type { Channel, ConsumeMessage, Options } from 'amqplib';
import { BusinessError, bridge, type Message, nestCodec, queue } from 'beanpost';
import { firstValueFrom, lastValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { plainChannel } from '../bridge/support.js';
import { beanOn, fail } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually, gate } from '../support/wait.js';

Logger.overrideLogger(false);

const Visit = z.object({ name: z.string(), at: z.date() });
const visit = { name: 'Ada', at: new Date('2020-01-02T03:04:05.678Z') };
const visitAsJson = { name: 'Ada', at: '2020-01-02T03:04:05.678Z' };

/** Asks as most AMQP clients do, through direct reply-to. */
async function callerOn(channel: Channel) {
  let reply = gate<ConsumeMessage>();
  await channel.consume('amq.rabbitmq.reply-to', (message) => message && reply.open(message), { noAck: true });
  return async (name: string, text: string, options: Options.Publish = {}) => {
    reply = gate();
    channel.sendToQueue(name, Buffer.from(text), { ...options, replyTo: 'amq.rabbitmq.reply-to' });
    const { content, properties } = await reply.opened;
    return { body: JSON.parse(content.toString()), correlationId: properties.correlationId };
  };
}

if (brokers.length === 0) it.skip('other programs need RabbitMQ', () => {});

describe.each(brokers)('a plain amqplib program on $name', (broker) => {
  const visits = queue('visits', { schema: Visit });

  it('sends a bean JSON with headers, and gets replies and errors', async () => {
    const { url } = await freshVhost(broker);
    const seen: Message[] = [];
    const bean = beanOn(visits, {}, ({ name, at }, ctx) => {
      seen.push(ctx.message);
      return name === 'nobody' ? fail(new BusinessError('who?', { code: 'NAME' })) : { year: at.getUTCFullYear() };
    });
    await startApp({ provider: url, beans: [bean] });
    const ask = await callerOn(await plainChannel(url));
    const options = { messageId: 'm', correlationId: 'c', type: 'visit', headers: { region: 'eu', n: 3 } };
    expect(await ask('visits', JSON.stringify(visit), options)).toEqual({ body: { year: 2020 }, correlationId: 'c' });
    expect(seen).toMatchObject([{ id: 'm', type: 'visit', body: visit, properties: { region: 'eu', n: 3 } }]);
    expect((await ask('visits', JSON.stringify({ ...visit, name: 'nobody' }))).body).toEqual({
      error: { name: 'BusinessError', message: 'who?', code: 'NAME' },
    });
    expect((await ask('visits', '{broken')).body).toMatchObject({ error: { code: 'INVALID_BODY' } });
  });

  it("reads an app's messages as plain AMQP, and answers its requests", async () => {
    const { url } = await freshVhost(broker);
    const app = await startApp({ provider: url, destinations: [visits] });
    const channel = await plainChannel(url);
    const received = gate<ConsumeMessage>();
    await channel.consume('visits', (message) => message && received.open(message), { noAck: true });
    const asking = app.request(visits, visit, { id: 'm', type: 'visit', properties: { region: 'eu' } });
    const { content, properties } = await received.opened;
    expect(JSON.parse(content.toString())).toEqual(visitAsJson);
    expect(properties).toMatchObject({
      messageId: 'm',
      type: 'visit',
      contentType: 'application/json',
      headers: { region: 'eu' },
    });
    channel.sendToQueue(properties.replyTo, Buffer.from('{"ok":true}'), { correlationId: properties.correlationId });
    expect(await asking).toEqual({ ok: true });
  });
});

describe.each(brokers)('a NestJS client on $name', (broker) => {
  function clientOf(url: string, name: string) {
    const client = ClientProxyFactory.create({
      transport: Transport.RMQ,
      options: { urls: [url], queue: name, noAssert: true },
    });
    onTestFinished(() => client.close());
    return client;
  }

  it('exchanges events, replies, dates and errors with a bean of one pattern', async () => {
    const { url } = await freshVhost(broker);
    const codec = nestCodec({ pattern: { role: 'desk', cmd: 'visit' } });
    const visits = queue('visits', { schema: Visit, reply: Visit, codec });
    const seen: unknown[] = [];
    const bean = beanOn(visits, { redelivery: { attempts: 1 } }, (body) => {
      seen.push(body);
      if (body.name === 'nobody') throw new BusinessError('who?', { code: 'NAME' });
      return body.name === 'crash' ? fail() : body;
    });
    const app = await startApp({ provider: url, beans: [bean] });
    const client = clientOf(url, 'visits');
    const pattern = { cmd: 'visit', role: 'desk' };
    const ask = (data: unknown, asked: unknown = pattern) => firstValueFrom(client.send(asked, data));
    await lastValueFrom(client.emit(pattern, visit));
    await eventually(() => expect(seen).toEqual([visit]));
    expect(await ask(visit)).toEqual(visitAsJson);
    await expect(ask({ ...visit, name: 'nobody' })).rejects.toEqual({ status: 'error', message: 'who?', code: 'NAME' });
    await expect(ask({ ...visit, name: 'crash' })).rejects.toEqual({ status: 'error', message: 'broken' });
    await expect(ask({ name: 1 })).rejects.toMatchObject({ code: 'INVALID_BODY' });
    await expect(ask(visit, 'other')).rejects.toMatchObject({ message: expect.stringContaining('pattern "other"') });
    await messagesIn(app, 'visits.errors', 4);
  });

  it('gets replies and errors from a bean behind a bridge', async () => {
    const { url } = await freshVhost(broker);
    const sums = queue<number>('sums', { codec: nestCodec({ pattern: 'double' }) });
    await startApp({
      beans: [beanOn(sums, {}, (n) => (n < 0 ? fail(new BusinessError('negative')) : n * 2))],
      bridges: [bridge({ from: { destination: sums, provider: url }, to: sums })],
    });
    const client = clientOf(url, 'sums');
    expect(await firstValueFrom(client.send('double', 4))).toBe(8);
    await expect(firstValueFrom(client.send('double', -1))).rejects.toMatchObject({ message: 'negative' });
  });

  it('reaches a bean of any pattern, and gets falsy and empty answers', async () => {
    const { url } = await freshVhost(broker);
    const calls = queue<{ pattern: unknown; data: unknown }>('calls', { codec: nestCodec() });
    const bean = beanOn(calls, {}, ({ pattern, data }) => (pattern === 'echo' ? data : undefined));
    await startApp({ provider: url, beans: [bean] });
    const client = clientOf(url, 'calls');
    for (const data of [0, false, '', [1]]) expect(await firstValueFrom(client.send('echo', data))).toEqual(data);
    expect(await lastValueFrom(client.send('quiet', 1), { defaultValue: 'no value' })).toBe('no value');
  });
});

describe.each(brokers)('a NestJS microservice on $name', (broker) => {
  async function startService() {
    const { url } = await freshVhost(broker);
    const events: unknown[] = [];
    @Controller()
    class Desk {
      @EventPattern('visited')
      visited(data: unknown) {
        events.push(data);
      }
      @MessagePattern({ cmd: 'echo' })
      echo(data: unknown) {
        return data;
      }
      @MessagePattern(7)
      async nothing() {}
      @MessagePattern('refuse')
      refuse(error: string | object) {
        throw new RpcException(error);
      }
    }
    @Module({ controllers: [Desk] })
    class DeskModule {}
    const service = await NestFactory.createMicroservice(DeskModule, {
      transport: Transport.RMQ,
      options: { urls: [url], queue: 'desk', queueOptions: { durable: true } },
      logger: false,
    });
    onTestFinished(() => service.close());
    await service.listen();
    return { events, app: await startApp({ provider: url }) };
  }
  const theirs = { rabbitmq: { existing: true } };

  it('takes events and requests of one pattern, with dates', async () => {
    const { app, events } = await startService();
    await app.send(queue('desk', { ...theirs, schema: Visit, codec: nestCodec({ pattern: 'visited' }) }), visit);
    await eventually(() => expect(events).toEqual([visitAsJson]));
    const codec = nestCodec({ pattern: { cmd: 'echo' } });
    expect(await app.request(queue('desk', { ...theirs, schema: Visit, reply: Visit, codec }), visit)).toEqual(visit);
    expect(await app.request(queue('desk', { ...theirs, codec: nestCodec({ pattern: 7 }) }), 1)).toBeUndefined();
  });

  it('takes any pattern, and its errors reach the caller with their details', async () => {
    const { app } = await startService();
    const desk = queue('desk', { ...theirs, codec: nestCodec() });
    expect(await app.request(desk, { pattern: { cmd: 'echo' }, data: 0 })).toBe(0);
    const failure = (text: string) => ({ code: 'REQUEST_FAILED', message: expect.stringContaining(text) });
    const refuse = (data: unknown) => app.request(desk, { pattern: 'refuse', data });
    await expect(refuse('closed')).rejects.toMatchObject(failure('closed'));
    await expect(refuse({ statusCode: 404 })).rejects.toMatchObject({
      ...failure('{"statusCode":404}'),
      cause: { statusCode: 404 },
    });
    await expect(app.request(desk, { pattern: 'none', data: 1 })).rejects.toMatchObject(failure('no matching'));
    await expect(app.send(desk, { data: 1 })).rejects.toMatchObject({ code: 'INVALID_BODY' });
  });
});

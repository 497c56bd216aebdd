import 'reflect-metadata';
import { Logger } from '@nestjs/common';
import { ClientRMQ, type RmqContext, ServerRMQ } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { type OpenSubject, Order } from '../subject.js';
import { openRig, prefetchOf } from './amqp-rig.js';

Logger.overrideLogger(false);

const open: OpenSubject = async (address, name) => {
  const { url, prefetch } = prefetchOf(address);
  const rig = await openRig(url, name);
  const settings = {
    urls: [url],
    noAssert: true,
    persistent: true,
    socketOptions: { connectionOptions: { noDelay: true } },
  };
  const input = new ClientRMQ({ ...settings, queue: rig.input });
  const output = new ClientRMQ({ ...settings, queue: rig.output });
  await Promise.all([input.connect(), output.connect()]);
  const emit = (client: ClientRMQ, body: Order) => lastValueFrom(client.emit('order', Order.parse(body)));
  let server: ServerRMQ | undefined;
  return {
    ...rig,
    fill: (bodies) => rig.fill(bodies, (data) => ({ pattern: 'order', data })),
    send: (body) => emit(input, body),
    request: async (body) => Order.parse(await lastValueFrom(input.send('order', Order.parse(body)))),
    async consume(handling, onHandled) {
      const started = new ServerRMQ({ ...settings, queue: rig.input, noAck: false, prefetchCount: prefetch });
      const handle = async (data: unknown, context: RmqContext) => {
        const body = Order.parse(data);
        if (handling === 'forward') await emit(output, body);
        context.getChannelRef().ack(context.getMessage());
        onHandled(body);
        return handling === 'reply' ? Order.parse(body) : undefined;
      };
      started.addHandler('order', handle, handling !== 'reply');
      server = started;
      await new Promise((resolve) => started.listen(resolve));
    },
    async close() {
      await Promise.all([server?.close(), input.close(), output.close()]);
      await rig.close();
    },
  };
};

export default open;

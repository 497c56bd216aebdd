import { Connection, type Consumer } from 'rabbitmq-client';
import { CONCURRENCY, type OpenSubject, Order } from '../subject.js';
import { openRig, prefetchOf } from './amqp-rig.js';

const open: OpenSubject = async (address, name) => {
  const { url, prefetch } = prefetchOf(address);
  const rig = await openRig(url, name);
  const connection = new Connection({ url, noDelay: true });
  const publisher = connection.createPublisher({ confirm: true });
  const client = connection.createRPCClient({ confirm: true });
  await connection.onConnect();
  const publish = (routingKey: string, body: Order) => publisher.send({ routingKey, durable: true }, Order.parse(body));
  let consumer: Consumer | undefined;
  return {
    ...rig,
    send: (body) => publish(rig.input, body),
    request: async (body) =>
      Order.parse((await client.send({ routingKey: rig.input, durable: true }, Order.parse(body))).body),
    async consume(handling, onHandled) {
      const settings = {
        queue: rig.input,
        queueOptions: { passive: true },
        concurrency: CONCURRENCY,
        qos: { prefetchCount: prefetch },
      };
      const started = connection.createConsumer(settings, async (message, reply) => {
        const body = Order.parse(message.body);
        if (handling === 'forward') await publish(rig.output, body);
        if (handling === 'reply') await reply(Order.parse(body));
        onHandled(body);
      });
      consumer = started;
      await new Promise<void>((resolve) => started.once('ready', resolve));
    },
    async close() {
      await Promise.all([consumer?.close(), publisher.close(), client.close()]);
      await connection.close();
      await rig.close();
    },
  };
};

export default open;

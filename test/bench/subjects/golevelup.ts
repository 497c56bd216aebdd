import 'reflect-metadata';
import { AmqpConnection } from '@golevelup/nestjs-rabbitmq';
import { type OpenSubject, Order } from '../subject.js';
import { openRig, prefetchOf } from './amqp-rig.js';

const open: OpenSubject = async (address, name) => {
  const { url, prefetch } = prefetchOf(address);
  const rig = await openRig(url, name);
  const connection = new AmqpConnection({
    uri: url,
    logger: { log() {}, warn() {}, error: console.error },
    prefetchCount: prefetch,
    connectionManagerOptions: { connectionOptions: { noDelay: true } },
  });
  await connection.init();
  const publish = (queue: string, body: Order) =>
    connection.publish('', queue, Order.parse(body), { persistent: true });
  return {
    ...rig,
    send: (body) => publish(rig.input, body),
    async request(body) {
      const request = {
        exchange: '',
        routingKey: rig.input,
        payload: Order.parse(body),
        publishOptions: { persistent: true },
      };
      return Order.parse(await connection.request(request));
    },
    async consume(handling, onHandled) {
      const settings = { queue: rig.input, createQueueIfNotExists: false };
      const handle = async (message: unknown) => {
        const body = Order.parse(message);
        if (handling === 'forward') await publish(rig.output, body);
        onHandled(body);
        return handling === 'reply' ? Order.parse(body) : undefined;
      };
      if (handling === 'reply') await connection.createRpc(handle, { ...settings, routingKey: rig.input });
      else await connection.createSubscriber(handle as () => Promise<undefined>, settings, 'handle');
    },
    async close() {
      await connection.close();
      await rig.close();
    },
  };
};

export default open;

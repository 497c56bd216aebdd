import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type Context, createApp, MessageDriven, queue } from '../../../dist/index.js';
import { CONCURRENCY, type OpenSubject, Order } from '../subject.js';

async function deleteQueues(url: string, names: string[]) {
  const connection = await (await import('amqplib')).connect(url);
  const channel = await connection.createChannel();
  for (const name of names) for (const queue of [name, `${name}.expired`]) await channel.deleteQueue(queue);
  await connection.close();
}

const open: OpenSubject = async (address, name) => {
  const input = queue(`${name}.in`, { schema: Order, reply: Order.optional() });
  const output = queue(`${name}.out`, { schema: Order });
  const folder = join(address, name);
  const isRabbitMq = address.startsWith('amqp');
  const app = createApp({
    provider: isRabbitMq ? address : `file:${folder}`,
    destinations: [input, output],
    logger: false,
  });
  await app.start();
  const held = async (destination: typeof output) => {
    const { current, pending } = await app.admin.stats(destination);
    return current + pending;
  };
  return {
    send: (body) => app.send(input, body),
    fill: (bodies) => Promise.all(bodies.map((body) => app.send(input, body))),
    request: (body) => app.request(input, body) as Promise<Order>,
    consume(handling, onHandled) {
      class Consumer {
        async onMessage(body: Order, ctx: Context) {
          if (handling === 'forward') ctx.send(output, body);
          onHandled(body);
          return handling === 'reply' ? body : undefined;
        }
      }
      return app.addBean(MessageDriven(input, { concurrency: CONCURRENCY })(Consumer));
    },
    unsettled: () => held(input),
    forwarded: () => held(output),
    async close() {
      await app.stop();
      await (isRabbitMq ? deleteQueues(address, [input.name, output.name]) : rm(folder, { recursive: true }));
    },
  };
};

export default open;

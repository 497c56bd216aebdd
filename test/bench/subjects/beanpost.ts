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

async function dropSchema(url: string, schema: string) {
  const client = new (await import('pg')).default.Client(url);
  await client.connect();
  await client.query(`DROP SCHEMA ${schema} CASCADE`);
  await client.end();
}

/** The provider for one run, and how to remove what the run leaves. */
function siteOf(address: string, name: string, queues: string[]) {
  if (address.startsWith('ws')) return { provider: address, clear: async () => {} };
  if (address.startsWith('amqp')) return { provider: address, clear: () => deleteQueues(address, queues) };
  if (address.startsWith('postgres')) {
    const schema = name.replaceAll('-', '_');
    return { provider: `${address}?schema=${schema}`, clear: () => dropSchema(address, schema) };
  }
  const folder = join(address, name);
  return { provider: `file:${folder}`, clear: () => rm(folder, { recursive: true }) };
}

const open: OpenSubject = async (given, name) => {
  const [address = '', variant] = given.split('#');
  const rabbitmq = variant === 'pack' ? { pack: true } : undefined;
  const input = queue(`${name}.in`, { schema: Order, reply: Order.optional(), rabbitmq });
  const output = queue(`${name}.out`, { schema: Order, rabbitmq });
  const { provider, clear } = siteOf(address, name, [input.name, output.name]);
  const app = createApp({ provider, destinations: [input, output], logger: false });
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
    // The broker counts a pack as one message.
    forwarded: () => (rabbitmq ? app.admin.purge(output) : held(output)),
    async close() {
      if (address.startsWith('ws')) await app.admin.purge(input).then(() => app.admin.delete(output, { force: true }));
      await app.stop();
      await clear();
    },
  };
};

export default open;

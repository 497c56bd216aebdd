import amqp from 'amqplib';
import type { Order } from '../subject.js';

export const QUORUM = { 'x-queue-type': 'quorum' };

/** Frameworks have no other setting that matters as much, so each is measured at two values. */
export function prefetchOf(address: string) {
  const [url = '', prefetch = '100'] = address.split('#');
  return { url, prefetch: Number(prefetch) };
}

/** What is not timed, done in the same way for every RabbitMQ peer: declaring, filling, counting and deleting. */
export async function openRig(url: string, name: string) {
  const connection = await amqp.connect(url, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  const [input, output] = [`${name}.in`, `${name}.out`];
  for (const queue of [input, output]) await channel.assertQueue(queue, { arguments: QUORUM });
  const count = async (queue: string) => (await channel.checkQueue(queue)).messageCount;
  return {
    input,
    output,
    fill(bodies: Order[], wrap: (body: Order) => unknown = (body) => body) {
      const options = { persistent: true, contentType: 'application/json' };
      for (const body of bodies) channel.sendToQueue(input, Buffer.from(JSON.stringify(wrap(body))), options);
      return channel.waitForConfirms();
    },
    // AMQP counts only what is ready, so a peer's clock stops without waiting for its last acknowledgements.
    unsettled: () => count(input),
    forwarded: () => count(output),
    async close() {
      for (const queue of [input, output]) await channel.deleteQueue(queue);
      await connection.close();
    },
  };
}

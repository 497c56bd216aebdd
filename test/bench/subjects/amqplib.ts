import amqp, { type ConsumeMessage } from 'amqplib';
import { coalesceWrites, socketOf } from '../../../dist/provider/rabbitmq/connection.js';
import { type OpenSubject, Order } from '../subject.js';
import { openRig } from './amqp-rig.js';

const DIRECT_REPLY = 'amq.rabbitmq.reply-to';

/** The ceiling: a deep prefetch, one acknowledgement per turn and coalesced writes, with no handling of any failure. */
const open: OpenSubject = async (url, name) => {
  const rig = await openRig(url, name);
  const connection = await amqp.connect(url, { noDelay: true });
  coalesceWrites(socketOf(connection as never));
  const [publishing, consuming] = [await connection.createConfirmChannel(), await connection.createChannel()];
  const encode = (body: Order) => Buffer.from(JSON.stringify(Order.parse(body)));
  const decode = (message: ConsumeMessage) => Order.parse(JSON.parse(message.content.toString()));
  const publish = (queue: string, body: Order, options = {}) =>
    new Promise<void>((resolve, reject) => {
      publishing.sendToQueue(queue, encode(body), { persistent: true, ...options }, (error) =>
        error ? reject(error) : resolve(),
      );
    });
  const callers = new Map<string, (reply: Order) => void>();
  const answer = (reply: ConsumeMessage | null) =>
    reply && callers.get(reply.properties.correlationId)?.(decode(reply));
  await publishing.consume(DIRECT_REPLY, answer, { noAck: true });
  return {
    ...rig,
    send: (body) => publish(rig.input, body),
    request: (body) =>
      new Promise((resolve, reject) => {
        callers.set(String(body.id), resolve);
        publish(rig.input, body, { replyTo: DIRECT_REPLY, correlationId: String(body.id) }).catch(reject);
      }),
    async consume(handling, onHandled) {
      // Confirms of one queue come in order, so the last message done is never ahead of one that is not.
      let last: ConsumeMessage | undefined;
      const acknowledge = () => {
        if (last) consuming.ack(last, true);
        last = undefined;
      };
      await consuming.prefetch(2000);
      await consuming.consume(rig.input, async (message) => {
        if (!message) return;
        const body = decode(message);
        const { replyTo, correlationId } = message.properties;
        if (handling === 'forward') await publish(rig.output, body);
        if (handling === 'reply') consuming.sendToQueue(replyTo, encode(body), { correlationId });
        if (!last) setImmediate(acknowledge);
        last = message;
        onHandled(body);
      });
    },
    async close() {
      await connection.close();
      await rig.close();
    },
  };
};

export default open;

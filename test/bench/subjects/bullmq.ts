import { Queue, QueueEvents, Worker } from 'bullmq';
import { CONCURRENCY, type OpenSubject, Order } from '../subject.js';

const open: OpenSubject = async (address, name) => {
  const { hostname, port } = new URL(address);
  const connection = { host: hostname, port: Number(port) };
  const options = { connection, defaultJobOptions: { removeOnComplete: true } };
  const input = new Queue(`${name}-in`, options);
  const output = new Queue(`${name}-out`, options);
  await Promise.all([input.waitUntilReady(), output.waitUntilReady()]);
  let worker: Worker | undefined;
  let events: QueueEvents | undefined;
  return {
    send: (body) => input.add('order', Order.parse(body)),
    fill: (bodies) => input.addBulk(bodies.map((data) => ({ name: 'order', data }))),
    async request(body) {
      // A removed job cannot be waited for, so the latest ones are kept.
      const job = await input.add('order', Order.parse(body), { removeOnComplete: 1000 });
      return Order.parse(await job.waitUntilFinished(events as QueueEvents));
    },
    async consume(handling, onHandled) {
      if (handling === 'reply') {
        events = new QueueEvents(input.name, { connection });
        events.setMaxListeners(0);
        input.setMaxListeners(0);
        await events.waitUntilReady();
      }
      const handle = async (job: { data: unknown }) => {
        const body = Order.parse(job.data);
        if (handling === 'forward') await output.add('order', Order.parse(body));
        onHandled(body);
        return handling === 'reply' ? Order.parse(body) : undefined;
      };
      worker = new Worker(input.name, handle, { connection, concurrency: CONCURRENCY });
      await worker.waitUntilReady();
    },
    unsettled: () => input.getJobCountByTypes('waiting', 'active'),
    forwarded: () => output.getWaitingCount(),
    async close() {
      await Promise.all([worker?.close(), events?.close()]);
      await Promise.all([input, output].map((queue) => queue.obliterate({ force: true }).then(() => queue.close())));
    },
  };
};

export default open;

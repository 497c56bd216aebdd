import { strict as assert } from 'node:assert';
import { setTimeout } from 'node:timers/promises';
import { CONCURRENCY, type Handling, order, type Subject } from './subject.js';

export interface Workload {
  readonly unit: 'per second' | 'ms';
  /** Runs `count` messages, checks the counts, and resolves to the figure and the seconds that were timed. */
  run(subject: Subject, count: number): Promise<{ figure: number; seconds: number }>;
}

async function inParallel(workers: number, count: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: workers }, worker));
}

async function fill(subject: Subject, count: number) {
  for (let start = 0; start < count; start += 1000) {
    await subject.fill(Array.from({ length: Math.min(1000, count - start) }, (_, index) => order(start + index)));
  }
}

/** Starts the consumer. `finished` resolves once each message was handled, exactly once, and its acknowledgement stored. */
async function consume(subject: Subject, handling: Handling, count: number) {
  const seen = new Uint8Array(count);
  let handled = 0;
  let allHandled = () => {};
  const lastHandled = new Promise<void>((resolve) => {
    allHandled = resolve;
  });
  await subject.consume(handling, ({ id }) => {
    seen[id] = 1;
    if (++handled === count) allHandled();
  });
  return async () => {
    await lastHandled;
    while ((await subject.unsettled()) > 0) await setTimeout(1);
    assert.equal(handled, count, 'messages handled');
    assert.equal(seen.indexOf(0), -1, 'first message that was never handled');
  };
}

async function rate(count: number, work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  const seconds = (performance.now() - start) / 1000;
  return { figure: count / seconds, seconds };
}

async function request(subject: Subject, id: number) {
  assert.equal((await subject.request(order(id))).id, id, 'the reply matches its request');
}

function backlog(handling: Handling): Workload {
  return {
    unit: 'per second',
    async run(subject, count) {
      await fill(subject, count);
      const result = await rate(count, async () => (await consume(subject, handling, count))());
      assert.equal(await subject.forwarded(), handling === 'forward' ? count : 0, 'messages forwarded');
      return result;
    },
  };
}

export const workloads: Record<string, Workload> = {
  pipeline: {
    unit: 'per second',
    async run(subject, count) {
      const finished = await consume(subject, 'acknowledge', count);
      return rate(count, () => inParallel(CONCURRENCY, count, (id) => subject.send(order(id))).then(finished));
    },
  },
  'serial send': {
    unit: 'per second',
    async run(subject, count) {
      const result = await rate(count, () => inParallel(1, count, (id) => subject.send(order(id))));
      assert.equal(await subject.unsettled(), count, 'messages stored');
      return result;
    },
  },
  drain: backlog('acknowledge'),
  forward: backlog('forward'),
  request: {
    unit: 'per second',
    async run(subject, count) {
      const finished = await consume(subject, 'reply', count);
      return rate(count, () => inParallel(CONCURRENCY, count, (id) => request(subject, id)).then(finished));
    },
  },
  'request p50': {
    unit: 'ms',
    async run(subject, count) {
      const finished = await consume(subject, 'reply', count);
      const times: number[] = [];
      const { seconds } = await rate(count, () =>
        inParallel(1, count, async (id) => times.push((await rate(1, () => request(subject, id))).seconds * 1000)),
      );
      await finished();
      return { figure: median(times), seconds };
    },
  },
};

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

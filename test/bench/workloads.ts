import { strict as assert } from 'node:assert';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { cpus } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { stopServer } from '../support/servers.js';
import { CONCURRENCY, type Handling, order, type Subject } from './subject.js';

export interface Figures {
  /** The time that was measured. */
  readonly seconds: number;
  readonly rate: number;
  /** Microseconds for each message, in this process and on the whole machine. */
  readonly ownCpu: number;
  readonly cpu: number;
  /** Milliseconds. */
  readonly p50?: number;
  readonly p99?: number;
}

export interface Workload {
  readonly isLatency?: boolean;
  readonly needs?: 'replies' | 'server';
  /** Runs `count` messages, and checks the counts. `opening` lets another process open the same subject. */
  run(subject: Subject, count: number, opening: string[]): Promise<Figures>;
}

/** Messages a second: one that every subject can keep up with. */
export const STEADY_RATE = 500;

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
export async function consume(subject: Subject, handling: Handling, count: number, onHandled?: (id: number) => void) {
  const seen = new Uint8Array(count);
  let handled = 0;
  let allHandled = () => {};
  const lastHandled = new Promise<void>((resolve) => {
    allHandled = resolve;
  });
  await subject.consume(handling, ({ id }) => {
    seen[id] = 1;
    onHandled?.(id);
    if (++handled === count) allHandled();
  });
  return async () => {
    await lastHandled;
    while ((await subject.unsettled()) > 0) await setTimeout(1);
    assert.equal(handled, count, 'messages handled');
    assert.equal(seen.indexOf(0), -1, 'first message that was never handled');
  };
}

function machineTime() {
  return cpus().reduce((total, { times }) => total + times.user + times.nice + times.sys + times.irq, 0) * 1000;
}

async function rate(count: number, work: () => Promise<unknown>): Promise<Figures> {
  const [machine, own, start] = [machineTime(), process.cpuUsage(), performance.now()];
  await work();
  const seconds = (performance.now() - start) / 1000;
  const { user, system } = process.cpuUsage(own);
  return { seconds, rate: count / seconds, ownCpu: (user + system) / count, cpu: (machineTime() - machine) / count };
}

function percentiles(times: number[]) {
  return { p50: median(times), p99: times.toSorted((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1] as number };
}

async function request(subject: Subject, id: number) {
  assert.equal((await subject.request?.(order(id)))?.id, id, 'the reply matches its request');
}

function backlog(handling: Handling): Workload {
  return {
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
    async run(subject, count) {
      const finished = await consume(subject, 'acknowledge', count);
      return rate(count, () => inParallel(CONCURRENCY, count, (id) => subject.send(order(id))).then(finished));
    },
  },
  'pipeline to a worker': {
    needs: 'server',
    async run(subject, count, opening) {
      const worker = fork(fileURLToPath(new URL('worker.ts', import.meta.url)), [...opening, String(count)]);
      const failed = once(worker, 'exit').then(() => assert.fail('the worker has exited'));
      const said = () => Promise.race([once(worker, 'message'), failed]);
      try {
        await said();
        return await rate(count, () =>
          Promise.all([said(), inParallel(CONCURRENCY, count, (id) => subject.send(order(id)))]),
        );
      } finally {
        await stopServer(worker, 'SIGKILL');
      }
    },
  },
  'serial send': {
    async run(subject, count) {
      const result = await rate(count, () => inParallel(1, count, (id) => subject.send(order(id))));
      assert.equal(await subject.unsettled(), count, 'messages stored');
      return result;
    },
  },
  drain: backlog('acknowledge'),
  forward: backlog('forward'),
  request: {
    needs: 'replies',
    async run(subject, count) {
      const finished = await consume(subject, 'reply', count);
      return rate(count, () => inParallel(CONCURRENCY, count, (id) => request(subject, id)).then(finished));
    },
  },
  'steady flow': {
    isLatency: true,
    async run(subject, count) {
      const sent: number[] = [];
      const times: number[] = [];
      const finished = await consume(subject, 'acknowledge', count, (id) =>
        times.push(performance.now() - (sent[id] as number)),
      );
      const figures = await rate(count, async () => {
        const start = performance.now();
        const sends: Promise<unknown>[] = [];
        for (let id = 0; id < count; id++) {
          const due = start + (id * 1000) / STEADY_RATE;
          const isEarly = due > performance.now();
          if (isEarly) await setTimeout(due - performance.now());
          // A timer's own lateness does not count, and a subject that has held up the sender does.
          sent[id] = isEarly ? performance.now() : due;
          sends.push(subject.send(order(id)));
        }
        await Promise.all(sends).then(finished);
      });
      return { ...figures, ...percentiles(times) };
    },
  },
  'serial request': {
    isLatency: true,
    needs: 'replies',
    async run(subject, count) {
      const finished = await consume(subject, 'reply', count);
      const times: number[] = [];
      const timed = async (id: number) => {
        const start = performance.now();
        await request(subject, id);
        times.push(performance.now() - start);
      };
      const figures = await rate(count, () => inParallel(1, count, timed));
      await finished();
      return { ...figures, ...percentiles(times) };
    },
  },
};

export function median(values: number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

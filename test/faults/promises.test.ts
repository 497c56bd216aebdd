import { type Alert, type App, type FaultAction, type FaultPoint, queue } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range } from '../container/support.js';
import { shop } from '../postgres/support.js';
import { drained } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { freshDatabase, sharedPostgres } from '../support/postgres.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { startServer } from '../support/remote.js';
import { eventually } from '../support/wait.js';
import { faultyApp } from './support.js';

const ACTIONS: FaultAction[] = ['throw', 'drop', 'pause'];
const MESSAGING: FaultPoint[] = ['send', 'deliver', 'onMessage', 'acknowledge'];
const OUTBOX: FaultPoint[] = [
  'begin',
  'commit',
  'rollback',
  'afterDatabaseCommit',
  'afterBrokerCommit',
  'afterCleanUp',
];
const TWO_PHASE: FaultPoint[] = [...OUTBOX, 'prepare', 'afterPrepare'];
const ROUND = 4;

const jobs = queue('jobs', { unitOfOrder: true, rabbitmq: { partitions: 1 } });
const done = queue('done');

const memory = { name: 'memory', isAtomic: true, reconnects: false, address: async () => 'memory:' };
const file = { name: 'file', isAtomic: true, reconnects: false, address: async () => `file:${tempFolder()}` };
const store = { name: 'the PostgreSQL store', isAtomic: true, reconnects: true, address: () => freshDatabase() };
const served = {
  name: 'a remote broker',
  isAtomic: true,
  reconnects: true,
  async address() {
    return (await startServer({}, { provider: `file:${tempFolder()}` })).provider;
  },
};
const rabbits = brokers.map((broker) => ({
  name: broker.name,
  isAtomic: false,
  reconnects: true,
  address: async () => (await freshVhost(broker)).url,
}));

const plain = [memory, file, served, ...rabbits, ...(sharedPostgres ? [store] : [])].map((broker) => ({
  ...broker,
  database: undefined,
  points: MESSAGING,
}));
const withDatabase = [
  ...[file, ...rabbits.slice(-1)].map((broker) => ({
    ...broker,
    name: `${broker.name} with an outbox`,
    database: { twoPhase: false },
    points: [...MESSAGING, ...OUTBOX],
  })),
  { ...file, name: 'file with two phases', database: { twoPhase: true }, points: [...MESSAGING, ...TWO_PHASE] },
];

/** The bean on `done` is the witness, so the faults are kept to the other. */
function optionsFor(point: FaultPoint, action: FaultAction) {
  const destination = !MESSAGING.includes(point) ? undefined : point === 'send' ? done : jobs;
  return { destination, duration: action === 'pause' ? 20 : undefined };
}

async function sendUntilStored(app: App, job: number) {
  await eventually(() => app.send(jobs, job, { id: `job-${job}`, unitOfOrder: `unit-${job % 2}` }));
}

describe.each([...plain, ...(sharedPostgres ? withDatabase : [])])(
  'on $name',
  ({ address, isAtomic, reconnects, database, points }) => {
    /** Each job is written to the database and passed on. The first of each round fails once, after it has done both. */
    async function workload() {
      const db = database && (await shop(database));
      const provider = await address();
      const runs: number[] = [];
      const outputs: { id: string; redelivered: boolean; job: number; isOfFailedRun: boolean }[] = [];
      const redelivery = { attempts: 100, delay: 1, maxDelay: 1 };
      const beans = [
        beanOn(jobs, { concurrency: 2, redelivery, resources: db?.resources }, async (body, ctx) => {
          const job = body as number;
          const isOfFailedRun = job % ROUND === 0 && !runs.includes(job);
          runs.push(job);
          await db?.add(job);
          ctx.send(done, { job, isOfFailedRun });
          if (isOfFailedRun) fail();
        }),
        beanOn(
          done,
          {},
          (body, { message }) =>
            void outputs.push({
              id: message.id,
              redelivered: message.redelivered,
              ...(body as { job: number; isOfFailedRun: boolean }),
            }),
        ),
      ];
      let sent = 0;
      const send = async (app: App) => {
        for (const _ of range(ROUND)) await sendUntilStored(app, sent++);
      };
      const audit = async (app: App, cell: string) => {
        const all = range(sent);
        const passedOn = () => outputs.map(({ job }) => job).sort((a, b) => a - b);
        await eventually(() => expect([...new Set(passedOn())], `${cell}: none is lost`).toEqual(all));
        if (isAtomic) {
          await drained(app, jobs);
          await drained(app, done);
          // A drop can bring one message to the witness twice, which is no second message.
          const fresh = outputs.filter(({ redelivered }) => !redelivered).map(({ job }) => job);
          expect(fresh, `${cell}: none is repeated`).toEqual([...new Set(fresh)]);
        }
        expect(new Set(outputs.map(({ id }) => id)).size, `${cell}: a repeat has the same id`).toBe(sent);
        expect(
          outputs.filter(({ isOfFailedRun }) => isOfFailedRun),
          `${cell}: a failed run sends nothing`,
        ).toEqual([]);
        for (const unit of [0, 1]) {
          // RabbitMQ repeats what it has not seen acknowledged, so there only the first runs are sure to be in order.
          const order = (isAtomic ? runs : [...new Set(runs)]).filter((job) => job % 2 === unit);
          expect(order, `${cell}: units keep their order`).toEqual(order.toSorted((a, b) => a - b));
        }
        if (!db) return;
        const left = async () => [...(await db.outbox()), ...(await db.prepared())];
        await eventually(async () => expect(await left(), `${cell}: nothing is left in doubt`).toEqual([]));
        const items = (await db.items()).map(Number).sort((a, b) => a - b);
        expect(items, `${cell}: each is written once`).toEqual(all);
      };
      const finish = async (app: App, cell: string) => {
        await app.stop();
        expect(parked, `${cell}: none is parked`).toEqual([]);
      };
      const parked: unknown[] = [];
      const onAlert = (alert: Alert) => alert.type === 'parked' && parked.push(alert);
      return {
        create: () => faultyApp({ provider: typeof provider === 'string' ? provider : provider(), beans, onAlert }),
        send,
        audit,
        finish,
      };
    }

    it('the promises hold under each action at each point', async () => {
      const { create, send, audit, finish } = await workload();
      for (const point of points) {
        // A connection that keeps dropping is made again ever more slowly, so each point gets a new one.
        const { app, faults } = create();
        await app.start();
        for (const action of ACTIONS) {
          const fault = faults.inject(point, action, optionsFor(point, action));
          await send(app);
          await fault.reached;
          await audit(app, `${point}:${action}`);
          expect(fault.count).toBe(1);
        }
        await finish(app, point);
      }
    });

    it('and under each action at the start', async () => {
      const { create, send, audit, finish } = await workload();
      const point = database ? 'recover' : 'connect';
      for (const action of ACTIONS) {
        const { app, faults } = create();
        const fault = faults.inject(point, action, optionsFor(point, action));
        const failure = await app.start().catch(({ code }) => code);
        await fault.reached;
        // An outbox recovers in the background, and a connection that drops is made again.
        if (point === 'connect' && action === 'throw') expect(failure).toBe('CONNECTION_FAILED');
        else if (database?.twoPhase && action !== 'pause') expect(failure).toBe('RESOURCE_FAILED');
        else {
          expect(failure).toBeUndefined();
          await send(app);
          await audit(app, `${point}:${action}`);
          await finish(app, point);
        }
      }
    });

    it('and under all of them at once, by chance', async () => {
      const { create, send, audit, finish } = await workload();
      const { app, faults } = create();
      await app.start();
      // Many drops in a row would spend the test's time in the backoff between reconnections.
      const actions = ACTIONS.filter((action) => !reconnects || action !== 'drop');
      for (const point of points) {
        for (const action of actions)
          faults.inject(point, action, { ...optionsFor(point, action), chance: 0.05, times: 2 });
      }
      for (const _ of range(10)) await send(app);
      await audit(app, 'by chance');
      expect(faults.all.filter(({ count }) => count > 0).length).toBeGreaterThan(3);
      await finish(app, 'by chance');
    });
  },
);

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { type FaultPoint, queue } from 'beanpost';
import { describe, expect, it, onTestFinished } from 'vitest';
import { beanOn } from '../container/support.js';
import { notesIn } from '../crash/program.js';
import { shop } from '../postgres/support.js';
import { drained, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { sharedPostgres } from '../support/postgres.js';
import { brokers, freshVhost } from '../support/rabbitmq.js';
import { eventually } from '../support/wait.js';

const MESSAGING: FaultPoint[] = ['connect', 'send', 'deliver', 'onMessage', 'acknowledge'];
const GAPS: FaultPoint[] = ['afterDatabaseCommit', 'afterBrokerCommit', 'afterCleanUp'];
const DATABASE: FaultPoint[] = ['begin', 'rollback', 'commit', ...GAPS, 'recover'];
const TWO_PHASE: FaultPoint[] = ['prepare', 'afterPrepare', ...DATABASE];

const jobs = queue('jobs');
const done = queue('done');
const broker = brokers.at(-1);

const setUps = [
  { name: 'file', points: MESSAGING, isOn: true },
  { name: 'RabbitMQ', points: MESSAGING, broker, isOn: broker },
  { name: 'file with an outbox', points: DATABASE, twoPhase: false, isOn: sharedPostgres },
  { name: 'RabbitMQ with an outbox', points: GAPS, broker, twoPhase: false, isOn: broker && sharedPostgres },
  { name: 'file with two phases', points: TWO_PHASE, twoPhase: true, isOn: sharedPostgres },
].filter(({ isOn }) => isOn);

async function runVictim(faults: string, settings: object) {
  const child = fork(fileURLToPath(new URL('programs/victim.js', import.meta.url)), [JSON.stringify(settings)], {
    env: { ...process.env, BEANPOST_FAULTS: faults },
    execArgv: [],
    silent: true,
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [stderr, [, signal]] = await Promise.all([text(child.stderr as NodeJS.ReadableStream), once(child, 'exit')]);
  return { signal, lines: stderr.split('\n').filter((line) => line.startsWith('beanpost:')) };
}

it('says on standard error that faults are on, and each firing, though the logger is off', async () => {
  const faults = 'onMessage:pause duration=1ms; acknowledge:kill';
  expect(await runVictim(faults, { folder: tempFolder(), provider: 'memory:', first: 0, count: 1 })).toEqual({
    signal: 'SIGKILL',
    lines: [
      expect.stringMatching(/^beanpost: FAULT INJECTION IS ON.* Faults: onMessage:pause duration=1; acknowledge:kill$/),
      'beanpost: fault injected: onMessage:pause call=1 destination=jobs',
      'beanpost: fault injected: acknowledge:kill call=1 destination=jobs',
    ],
  });
});

describe.each(setUps)('on $name', ({ points, broker, twoPhase }) => {
  it('a kill at each point loses nothing and applies nothing twice', { timeout: 180_000 }, async () => {
    const folder = tempFolder();
    const provider = broker ? (await freshVhost(broker)).url : `file:${folder}`;
    const db = twoPhase === undefined ? undefined : await shop({ twoPhase });
    // Each run starts on what the last has left.
    for (const [index, point] of points.entries()) {
      const settings = { folder, provider, database: db?.url, twoPhase, first: index * 2, count: 2 };
      const { signal, lines } = await runVictim(
        `${point}:kill${point === 'send' ? ' destination=done' : ''}`,
        settings,
      );
      expect([signal, lines.at(-1)]).toEqual(['SIGKILL', expect.stringContaining(`fault injected: ${point}:kill`)]);
    }

    const outputs: { id: string; job: unknown }[] = [];
    const beans = [
      beanOn(jobs, { resources: db?.resources, redelivery: { attempts: 100 } }, async (job, ctx) => {
        await db?.add(job);
        ctx.send(done, job);
      }),
      beanOn(done, {}, (job, { message }) => void outputs.push({ id: message.id, job })),
    ];
    const app = await startApp({ provider, beans });
    const passedOn = () => new Set(outputs.map(({ job }) => String(job)));
    const confirmed = notesIn(folder);
    expect(confirmed.length).toBeGreaterThan(0);
    await eventually(() => expect([...passedOn()]).toEqual(expect.arrayContaining(confirmed)));
    await drained(app, jobs);
    if (db) {
      await eventually(async () => expect([...(await db.outbox()), ...(await db.prepared())]).toEqual([]));
      await eventually(async () => expect((await db.items()).sort()).toEqual([...passedOn()].sort()));
    }
    // RabbitMQ may repeat an output, with the same id.
    expect(broker ? new Set(outputs.map(({ id }) => id)).size : outputs.length).toBe(passedOn().size);
  });
});

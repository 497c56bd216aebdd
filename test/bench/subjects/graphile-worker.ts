import { Logger, makeWorkerUtils, type Runner, run } from 'graphile-worker';
import pg from 'pg';
import { CONCURRENCY, type OpenSubject, Order } from '../subject.js';

/** The batching that its page on performance advises. */
const worker = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };

const open: OpenSubject = async (connectionString, name) => {
  const schema = name.replaceAll('-', '_');
  const pgPool = new pg.Pool({ connectionString, max: 24 });
  pgPool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  const shared = { pgPool, schema, logger: new Logger(() => () => {}) };
  const utils = await makeWorkerUtils(shared);
  await utils.migrate();
  let runner: Runner | undefined;
  const count = async (task: string) => {
    const sql = `SELECT count(*) FROM ${schema}.jobs WHERE task_identifier = $1`;
    return Number((await pgPool.query(sql, [task])).rows[0].count);
  };
  return {
    send: (body) => utils.addJob('input', Order.parse(body)),
    fill: (bodies) => utils.addJobs(bodies.map((payload) => ({ identifier: 'input', payload }))),
    async consume(handling, onHandled) {
      await pgPool.query(`ANALYZE ${schema}._private_jobs`);
      const input = async (payload: unknown) => {
        const body = Order.parse(payload);
        if (handling === 'forward') await utils.addJob('output', Order.parse(body));
        onHandled(body);
      };
      const settings = { concurrency: CONCURRENCY, noHandleSignals: true, crontab: '', preset: { worker } };
      runner = await run({ ...shared, ...settings, taskList: { input } });
    },
    unsettled: () => count('input'),
    forwarded: () => count('output'),
    async close() {
      await runner?.stop();
      await utils.release();
      await pgPool.query(`DROP SCHEMA ${schema} CASCADE`);
      await pgPool.end();
    },
  };
};

export default open;

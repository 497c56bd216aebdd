import { PgBoss } from 'pg-boss';
import { CONCURRENCY, type OpenSubject, Order } from '../subject.js';

/** It fetches in batches, without a pause while they are full, and is woken by NOTIFY. */
const WORK = {
  batchSize: CONCURRENCY,
  burstWhenBatchFull: true,
  pollingIntervalSeconds: 0.5,
  notifyPollingIntervalSeconds: 0.5,
};

const open: OpenSubject = async (connectionString, name) => {
  const schema = name.replaceAll('-', '_');
  const boss = new PgBoss({ connectionString, schema, max: 24, useListenNotify: true });
  boss.on('error', (error) => console.error(error));
  await boss.start();
  await boss.createQueue('input', { notify: true });
  await boss.createQueue('output');
  const query = (sql: string) => boss.getDb().executeSql(sql, []);
  const count = async (queue: string) =>
    Number(
      (await query(`SELECT count(*) FROM ${schema}.job WHERE name = '${queue}' AND state < 'completed'`)).rows[0].count,
    );
  const insert = (queue: string, bodies: Order[]) =>
    boss.insert(
      queue,
      bodies.map((data) => ({ data })),
    );
  return {
    send: (body) => boss.send('input', Order.parse(body)),
    fill: (bodies) => insert('input', bodies),
    async consume(handling, onHandled) {
      await query(`ANALYZE ${schema}.job`);
      await boss.work('input', WORK, async (jobs) => {
        const bodies = jobs.map(({ data }) => Order.parse(data));
        if (handling === 'forward')
          await insert(
            'output',
            bodies.map((body) => Order.parse(body)),
          );
        for (const body of bodies) onHandled(body);
      });
    },
    unsettled: () => count('input'),
    forwarded: () => count('output'),
    async close() {
      await boss.stop({ close: false });
      await query(`DROP SCHEMA ${schema} CASCADE`);
      await (boss.getDb() as unknown as { close(): Promise<void> }).close();
    },
  };
};

export default open;

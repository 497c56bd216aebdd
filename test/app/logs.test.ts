import { queue, topic } from 'beanpost';
import { describe, expect, it } from 'vitest';
import { beanOn, fail, range } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { recordLogs } from '../support/logs.js';

const jobs = queue('jobs');

describe('the log', () => {
  it('says nothing about messages that succeed', async () => {
    const { lines, logger } = recordLogs();
    const app = await startApp({ logger, beans: [beanOn(jobs, { concurrency: 4 }, () => {})] });
    await Promise.all(range(20).map((n) => app.request(jobs, n)));
    await app.stop();
    expect(lines).toMatchObject([{ msg: 'started', beans: ['Worker'] }, { msg: 'stopped' }]);
  });

  it("carries the bean, destination and message id on a handler's lines and on failures, and never the body", async () => {
    const { lines, logger } = recordLogs('warn');
    const events = topic('events');
    const bean = beanOn(events, { subscription: 'audit', redelivery: { attempts: 2, delay: 0 } }, (_, { log }) => {
      log.warn('trying');
      fail();
    });
    const app = await startApp({ logger, beans: [bean] });
    const messageId = await app.send(events, 'confidential');
    await messagesIn(app, 'events.audit.errors', 1);
    await app.stop();
    const about = { bean: 'Worker', destination: 'events.audit', messageId };
    expect(lines).toMatchObject([
      { ...about, msg: 'trying' },
      { ...about, level: 40, attempts: 1, error: { message: 'broken' } },
      { ...about, msg: 'trying' },
      { ...about, level: 50, attempts: 2, parkedIn: 'events.audit.errors' },
    ]);
    expect(JSON.stringify(lines)).not.toContain('confidential');
  });
});

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';
import { MessageDriven, queue, topic } from 'beanpost';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { beanOn, fail, rejectionOf } from '../container/support.js';
import { messagesIn, startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';

const jobs = queue('jobs');
const events = topic('events');
const idle = () => {};

describe("a bean's options", () => {
  it.each([
    [jobs, { concurency: 4 }, /no option "concurency" \(did you mean "concurrency"\?\)/],
    [jobs, { concurrency: 0 }, /"concurrency" must be a whole number from 1 to \d+, not 0/],
    [jobs, { redelivery: { atempts: 3 } }, /"redelivery" has no option "atempts" \(did you mean "attempts"\?\)/],
    [jobs, { redelivery: { attempts: 0 } }, /"redelivery.attempts" must be a whole number of 1 or more/],
    [jobs, { redelivery: { delay: '1m', maxDelay: '1s' } }, /"maxDelay" of at least its "delay"/],
    [jobs, { timeout: 'soon' }, /"timeout" must be.*such as '5s'/],
    [jobs, { transaction: 'requiresNew' }, /"transaction" must be one of 'required', 'none', 'bean'/],
    [jobs, { inject: [undefined] }, /"inject\[0\]".*circular import/],
    [jobs, { subscription: 'audit' }, /"subscription" is for topics.*remove it/],
    [jobs, { errorDestination: 'jobs' }, /"errorDestination".*would loop; choose another/],
    [jobs, { interceptors: [() => 1] }, /an interceptor must have the form/],
    [jobs, 4, /options must be an object/],
    [events, {}, /needs \{ subscription: '<name>' \}.*or \{ durable: false \}/],
    [events, { subscription: 'errors' }, /give "subscription" another name/],
    ['jobs', {}, /must be made by queue\(\) or topic\(\), such as queue\("jobs"\)/],
  ])('are refused at start, naming the bean and the fix (%#): $1', async (destination, options, message) => {
    const error = await rejectionOf(startApp({ beans: [beanOn(destination as never, options as never, idle)] }));
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(/^Bean Worker: /) });
    expect(error.message).toMatch(message);
  });

  it('may be an instance of a configuration class', async () => {
    class Settings {
      readonly concurrency = 7;
    }
    const app = await startApp({ beans: [beanOn(jobs, new Settings(), idle)] });
    expect(await app.admin.beans()).toMatchObject([{ concurrency: 7 }]);
  });

  it('are overridden for one app, group by group, except by undefined', async () => {
    const bean = beanOn(jobs, { concurrency: 3, redelivery: { attempts: 2, delay: '1h' } }, () => fail());
    const app = await startApp({ beans: [{ bean, concurrency: undefined, redelivery: { delay: 0 } }] });
    await app.send(jobs, 1);
    expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ failure: { attempts: 2 } }]);
    const raised = await startApp({ beans: [{ bean, concurrency: 9 }] });
    const plain = await startApp({ beans: [bean] });
    const statuses = await Promise.all([app, raised, plain].map((each) => each.admin.beans()));
    expect(statuses.flat().map(({ concurrency }) => concurrency)).toEqual([3, 9, 3]);
  });
});

describe("an app's options", () => {
  const bean = beanOn(jobs, {}, idle);

  it.each([
    [{ bean: [] }, /createApp\(\).*did you mean "beans"\?/],
    [{ beans: [undefined] }, /must be a class, not undefined.*circular import/],
    [{ beans: [new bean()] }, /must be a class, not object/],
    [{ beans: [class Plain {}] }, /Plain is not message-driven.*@MessageDriven/],
    [{ beans: [MessageDriven(jobs)(class Deaf {} as never)] }, /Bean Deaf needs a method onMessage/],
    [{ beans: [bean, bean] }, /Worker is already in the app.*"concurrency"/],
    [{ beans: [{ bean, timout: 1 }] }, /Bean Worker.*did you mean "timeout"\?/],
    [{ beans: [{ bean, inject: [] }] }, /Bean Worker: "inject" cannot be overridden/],
    [{ beans: [bean], destinations: [topic('jobs')] }, /"jobs" is declared twice, as both a queue and a topic/],
    [{ destinations: [1, 2].map((messages) => queue('q', { quota: { messages } })) }, /different settings \(quota\)/],
    [{ container: {} }, /"container" must be a Container from inversify/],
    [{ logger: console }, /"logger" must be a pino logger, or false/],
  ])('are refused at start when wrong (%#)', async (options, message) => {
    await expect(startApp(options as never)).rejects.toThrow(message);
  });

  it('are checked before anything is written to disk', async () => {
    const folder = join(tempFolder(), 'data');
    await expect(startApp({ provider: `file:${folder}`, beans: [{ bean, concurrency: -1 }] })).rejects.toThrow('-1');
    expect(existsSync(folder)).toBe(false);
  });
});

describe('the provider URL', () => {
  afterEach(() => void vi.unstubAllEnvs());

  it('names one directory as a path, as a file URL or through BEANPOST_URL, which the option overrides', async () => {
    const folder = join(tempFolder(), 'my data');
    vi.stubEnv('BEANPOST_URL', `file:${folder}`);
    for (const provider of [`file:${folder}`, pathToFileURL(folder).href, 'memory:', undefined]) {
      const app = await startApp({ provider });
      await app.send(jobs, 1);
      await app.stop();
    }
    await messagesIn(await startApp({ provider: undefined }), jobs, 3);
  });

  it.each(['kafka://user:s3cr%t@#@broker.invalid', 's3cr:t@broker.invalid', '//user:s3cr@broker.invalid', 'file:'])(
    'refuses %s, with the choices and without the password',
    async (url) => {
      vi.stubEnv('BEANPOST_URL', url);
      for (const provider of [url, undefined]) {
        const { lines, logger } = recordLogs('trace');
        const error = await rejectionOf(startApp({ provider, logger }));
        expect(error.message).toMatch(provider ? /^Option "provider".*'memory:'/ : /^BEANPOST_URL.*'memory:'/);
        expect(inspect([error, lines], { depth: null })).not.toContain('s3cr');
      }
    },
  );
});

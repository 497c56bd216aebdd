import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { type Body, BusinessError, MessageDriven, queue } from 'beanpost';
import { expect, it } from 'vitest';
import { z } from 'zod';
import { appAndCommand } from '../cli/support.js';
import { root } from '../package/project.js';
import { drained, messagesIn } from '../support/apps.js';

const quotes = queue('quotes', { schema: z.object({ seats: z.number() }) });

class Quote {
  onMessage({ seats }: Body<typeof quotes>) {
    if (seats > 100) throw new BusinessError('too many seats', { code: 'SEATS' });
    return { cents: seats * 900 };
  }
}
MessageDriven(quotes)(Quote);

it('answers the curl commands of the manual as it says', async () => {
  const { app, cwd } = await appAndCommand({ beans: [Quote] });
  const page = readFileSync(join(root, 'docs/http-messaging.md'), 'utf8');
  const setUp = /```sh\n(.*?)```/s.exec(page)?.[1]?.replace('http://127.0.0.1:7070', app.http.url as string);
  const steps = [...page.matchAll(/^\$ (curl .*)\n(.*)$/gm)];
  expect(steps.length).toBeGreaterThan(10);
  const env = { PATH: process.env.PATH, RECEIPT: '' };
  for (const [, command, shown = ''] of steps) {
    const { stdout } = await promisify(execFile)('sh', ['-c', `${setUp}${command}`], { cwd, env });
    const pattern = shown.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replaceAll('…', '.*');
    expect(stdout, command).toMatch(new RegExp(`^${pattern}$`));
    env.RECEIPT = /"receipt":"(.*?)"/.exec(stdout)?.[1] ?? env.RECEIPT;
  }
  await drained(app, 'jobs');
  expect(await messagesIn(app, 'jobs.errors', 1)).toMatchObject([{ id: 'job-2', properties: { pages: 12 } }]);
});

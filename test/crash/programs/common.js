import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { createApp, MessageDriven } from 'beanpost';

export const settings = JSON.parse(process.argv[2]);

// Keeps the program alive until it is killed, but no longer than the test runner.
process.on('disconnect', () => process.exit(1));

/** Written synchronously, so that a kill on the next line cannot lose it. */
export function note(text) {
  appendFileSync(join(settings.folder, 'notes'), `${text}\n`);
}

export function die() {
  process.kill(process.pid, 'SIGKILL');
}

export function never() {
  return new Promise(() => {});
}

export function bean(name, destination, options, onMessage) {
  const { [name]: Bean } = {
    [name]: class {
      onMessage(body, ctx) {
        return onMessage(body, ctx);
      }
    },
  };
  MessageDriven(destination, options)(Bean);
  return Bean;
}

export async function start(...beans) {
  const app = createApp({ provider: settings.provider ?? `file:${settings.folder}`, logger: false, beans });
  await app.start();
  return app;
}

/** Stops the app and reports, once the destinations hold nothing. */
export async function finish(app, ...destinations) {
  await stopWhenEmpty(app, ...destinations);
  process.send('finished');
}

export async function stopWhenEmpty(app, ...destinations) {
  for (const destination of destinations) {
    for (;;) {
      const { current, pending } = await app.admin.stats(destination);
      if (current + pending === 0) break;
      await setTimeout(5);
    }
  }
  await app.stop();
}

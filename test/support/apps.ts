import { type App, type AppOptions, createApp, type Destination } from 'beanpost';
import { expect, onTestFinished } from 'vitest';
import { eventually } from './wait.js';

/** Starts a silent app, in memory unless told otherwise, and stops it when the test ends. */
export async function startApp(options: AppOptions = {}) {
  const app = createApp({ provider: 'memory:', logger: false, ...options });
  onTestFinished(async () => void (await app.stop({ timeout: 0 })));
  await app.start();
  return app;
}

/** Waits until exactly `count` messages wait in a destination, and resolves to them. */
export async function messagesIn(app: App, destination: Destination | string, count: number) {
  await eventually(async () => expect((await app.admin.stats(destination)).current).toBe(count));
  return (await app.admin.browse(destination, { limit: Math.max(count, 1) })).messages;
}

/** Waits until a destination holds nothing, running and delayed messages included. */
export function drained(app: App, destination: Destination | string) {
  return eventually(async () => expect(await app.admin.stats(destination)).toMatchObject({ current: 0, pending: 0 }));
}

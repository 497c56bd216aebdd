import { type AppOptions, createApp } from 'beanpost';
import { onTestFinished } from 'vitest';

/** A silent app that has fault points and has not started. It is stopped when the test ends. */
export function faultyApp(options: AppOptions = {}) {
  const app = createApp({ provider: 'memory:', logger: false, ...options });
  onTestFinished(async () => void (await app.stop({ timeout: 0 })));
  return { app, faults: app.faults };
}

export async function startFaultyApp(options: AppOptions = {}) {
  const made = faultyApp(options);
  await made.app.start();
  return made;
}

import { type BeanOptions, type Context, type Destination, MessageDriven, queue, topic } from 'beanpost';
import { createTestApp, type TestAppOptions } from 'beanpost/testing';
import { onTestFinished } from 'vitest';
import { z } from 'zod';

export const work = queue('work', { schema: z.string() });
export const done = queue('done', { schema: z.string() });
export const prices = queue('prices', { schema: z.string(), reply: z.number() });
export const news = topic('news', { schema: z.string() });

export function bean(destination: Destination, handle: (body, ctx: Context) => unknown, options?: BeanOptions) {
  class Worker {
    onMessage = handle;
  }
  return MessageDriven(destination, options)(Worker);
}

export const fail = (error: unknown) => () => {
  throw error;
};

/** Its limits in real time are generous, for a loaded machine. */
export function testApp(options: TestAppOptions = {}) {
  const app = createTestApp({ timeout: '30s', patience: '20s', ...options });
  onTestFinished(async () => void (await app.stop()));
  return app;
}

export async function started(options?: TestAppOptions) {
  const app = testApp(options);
  await app.start();
  return app;
}

export const rejection = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error('It did not reject.')),
    (error) => error,
  );

import { type App, type AppOptions, BusinessError, type Destination } from 'beanpost';
import { range } from '../container/support.js';
import { startApp } from '../support/apps.js';
import type { ProviderUnderTest } from '../support/providers.js';

export const refuse = (why: unknown = 'no') => Promise.reject(new BusinessError(String(why)));

export async function startOn(under: ProviderUnderTest, options: AppOptions = {}) {
  return startApp({ provider: (await under.setUp())(), ...options });
}

export function sendRange(app: App, to: Destination, count: number) {
  return app.transaction(({ send }) => Promise.all(range(count).map((n) => send(to, n, { properties: { n } }))));
}

/** Every page of a browse. */
export async function allBodies(app: App, name: string, options: Parameters<App['admin']['browse']>[1] = {}) {
  const bodies: unknown[] = [];
  let cursor: string | undefined;
  do {
    const page = await app.admin.browse(name, { limit: 5_000, ...options, cursor });
    bodies.push(...page.messages.map(({ body }) => body));
    cursor = page.cursor;
  } while (cursor);
  return bodies;
}

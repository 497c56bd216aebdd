import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { App, createApp } from '../app/app.js';
import { isPlainObject } from '../core/body/json.js';
import { hasMethods, invalidOption } from '../core/options.js';

/** Loads a TypeScript or JavaScript module that exports an app, or the options for one. */
export async function loadApp(path: string): Promise<App> {
  if (!existsSync(path)) throw invalidOption(path, 'there is no such file');
  const { createJiti } = await import('jiti');
  const exported = await createJiti(import.meta.url, { interopDefault: false }).import<{
    default?: unknown;
    app?: unknown;
  }>(resolve(path));
  const app = exported.app ?? exported.default;
  if (app instanceof App) return app;
  if (hasMethods(app, 'createSession'))
    throw invalidOption(path, "it uses another copy of beanpost; run that one's command, as with npx");
  if (isPlainObject(app)) return createApp(app);
  throw invalidOption(
    path,
    'it must have "export default createApp({ beans })", and leave the starting to this command',
  );
}

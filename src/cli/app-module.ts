import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { createJiti } from 'jiti';
import { App, createApp } from '../app/app.js';
import type { AppOptions } from '../app/app-options.js';
import { isPlainObject } from '../core/body/json.js';
import { hasMethods, invalidOption } from '../core/options.js';

const EXPECTED = 'it must have "export default createApp({ beans })", and leave the starting to this command';

/** Loads a TypeScript or JavaScript module that exports an app, or the options for one. */
export async function loadApp(path: string): Promise<{ readonly app: App; readonly options: AppOptions }> {
  if (!existsSync(path)) throw invalidOption(path, 'there is no such file');
  const file = resolve(path);
  const loader = createJiti(resolve(dirname(file), '_'), { interopDefault: false, tsconfigPaths: true });
  const exported = await loader.import<{ default?: unknown; app?: unknown }>(file);
  const app = appOf(path, exported.app instanceof App ? exported.app : (exported.default ?? exported.app));
  const options = App.configure(app);
  if (options) return { app, options };
  await app.stop();
  throw invalidOption(path, `it starts its app; ${EXPECTED}`);
}

function appOf(path: string, exported: unknown): App {
  if (exported instanceof App) return exported;
  if (hasMethods(exported, 'createSession'))
    throw invalidOption(path, "it uses another copy of beanpost; run that one's command, as with npx");
  if (isPlainObject(exported)) return createApp(exported);
  throw invalidOption(path, EXPECTED);
}

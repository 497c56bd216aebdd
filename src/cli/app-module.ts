import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { createJiti } from 'jiti';
import { App, createApp } from '../app/app.js';
import type { AppOptions } from '../app/app-options.js';
import { isPlainObject } from '../core/body/json.js';
import { describeError } from '../core/failure.js';
import { hasMethods, invalidOption } from '../core/options.js';

const EXPECTED = 'it must have "export default createApp({ beans })", and leave the starting to this command';
/** What the loader says of `@inject(X) x!: X`, and what inversify says of its output for `x?: X`. */
const FIELD_DECORATOR = /Definitely assigned fields cannot be initialized|@inject decorator in a non setter/;

/** Loads a TypeScript or JavaScript module that exports an app, or the options for one. */
export async function loadApp(path: string): Promise<{ readonly app: App; readonly options: AppOptions }> {
  if (!existsSync(path)) throw invalidOption(path, 'there is no such file');
  const file = resolve(path);
  const loader = createJiti(file, { interopDefault: false, tsconfigPaths: true });
  const exported = await loader.import<{ default?: unknown; app?: unknown }>(file).catch((error: unknown) => {
    if (!FIELD_DECORATOR.test(describeError(error).message)) throw error;
    throw invalidOption(
      path,
      'the TypeScript loader cannot apply @inject to a field; inject through the constructor, or compile with tsc and name the output',
    );
  });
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

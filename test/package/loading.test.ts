import { describe, expect, it } from 'vitest';
import { node, project } from './project.js';

describe('the package', () => {
  it('loads by require and by import as one instance', async () => {
    const program = `
      const required = require('beanpost');
      import('beanpost').then(({ createApp }) => console.log(typeof createApp, createApp === required.createApp));`;
    expect(await node(project([]), ['--input-type=commonjs', '--eval', program])).toBe('function true');
  });

  it('loads no SQLite on import, or for an app in memory', async () => {
    const program = `
      import { createRequire } from 'node:module';
      import { createApp } from 'beanpost';
      const app = createApp({ provider: 'memory:', logger: false });
      await app.start();
      const loaded = Object.keys(createRequire(import.meta.url).cache);
      console.log(['pino', 'better-sqlite3'].filter((name) => loaded.some((path) => path.includes(name))).join());
      await app.stop();`;
    expect(await node(project([]), ['--input-type=module', '--eval', program])).toBe('pino');
  });
});

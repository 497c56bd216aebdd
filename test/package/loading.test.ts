import { describe, expect, it } from 'vitest';
import { loadedBy, node, project } from './project.js';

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

  it('loads the libraries of HTTP, metrics, the CLI and WebSockets only when they are used', async () => {
    const heavy = ['commander', 'hono', 'jiti', 'prom-client', 'ws'];
    const heavyIn = async (options: string, work = '') => {
      const program = `
        import { createApp } from 'beanpost';
        const app = createApp({ provider: 'memory:', logger: false, ${options} });
        await app.start();
        ${work}
        await app.stop();`;
      const loaded = await loadedBy(project([]), ['--input-type=module', '--eval', program]);
      return heavy.filter((name) => loaded.some((url) => url.includes(`/node_modules/${name}/`)));
    };
    expect(await heavyIn('')).toEqual([]);
    expect(await heavyIn('http: {}', 'await app.admin.metrics();')).toEqual(['hono', 'prom-client']);
  });
});

import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  resolve: {
    alias: [
      { find: /^beanpost$/, replacement: fileURLToPath(new URL('src/index.ts', import.meta.url)) },
      { find: /^beanpost\/postgres$/, replacement: fileURLToPath(new URL('src/postgres.ts', import.meta.url)) },
      { find: /^beanpost\/testing$/, replacement: fileURLToPath(new URL('src/testing.ts', import.meta.url)) },
    ],
  },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/build.ts', 'test/support/rabbitmq-setup.ts', 'test/support/postgres-setup.ts'],
    // Most tests spend their time waiting for a broker or a child process.
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});

import type { TestProject } from 'vitest/node';
import { installedPostgres, startPostgres } from './postgres-server.js';

/** A running server that test files share. Each test gets a database of its own. */
export interface SharedPostgres {
  readonly bin: string;
  readonly port: number;
}

declare module 'vitest' {
  interface ProvidedContext {
    postgres: SharedPostgres | undefined;
  }
}

export default async function startSharedPostgres(project: TestProject) {
  const bin = installedPostgres();
  const server = bin ? await startPostgres(bin) : undefined;
  project.provide('postgres', bin && server ? { bin, port: server.port } : undefined);
  return () => server?.stop();
}

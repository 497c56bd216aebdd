import { AsyncResource } from 'node:async_hooks';

const root = new AsyncResource('beanpost');

/**
 * Runs `work` outside the caller's async context, so that it inherits no AsyncLocalStorage value, ours or the user's.
 * Each call gets a resource of its own, since `enterWith` would otherwise reach later calls.
 */
export function detached<T>(work: () => T): T {
  return root.runInAsyncScope(createResource).runInAsyncScope(work);
}

function createResource(): AsyncResource {
  return new AsyncResource('beanpost');
}

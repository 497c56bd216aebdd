import { AsyncResource } from 'node:async_hooks';

const root = new AsyncResource('beanpost');

// This module may itself be loaded inside a web request. Node has no public way to an empty context, so the resource is
// cleared of what it captured. A test pins these names.
for (const key of Object.getOwnPropertySymbols(root)) {
  if (key.description === 'kResourceStore' || key.description === 'context_frame') Reflect.set(root, key, undefined);
}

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

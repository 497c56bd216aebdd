import { isTemporaryName, type Spec } from '../../core/destination-spec.js';
import { assertRemovable, notASubscription } from '../in-use.js';
import type { ProviderAdmin } from '../provider.js';
import { isForeign } from './layout.js';
import type { AdminParts } from './rabbit-admin.js';
import { unsupported } from './unsupported.js';

/**
 * Resolves to the names that are gone. The broker cannot delete a quorum queue on condition that it is empty, so a message
 * sent at that moment goes with it.
 */
export async function removeDestination(
  { routes, consumers, connectedSite }: AdminParts,
  admin: ProviderAdmin,
  name: string,
  discard: boolean,
  onlySubscription: boolean,
): Promise<string[]> {
  const declared = routes.declared.get(name);
  if (declared && isForeign(declared)) {
    throw unsupported(declared, `deleting an existing ${declared.kind}`, 'Leave that to whoever declared it');
  }
  const isConsumedHere = [...consumers].some(({ spec }) => spec.name === name || topicOf(spec) === name);
  // Its session has ended, so it must not be declared again, even if it cannot be deleted now.
  if (declared && isTemporaryName(name) && discard && !isConsumedHere) {
    routes.drop(name);
    await (await connectedSite()).topology.removeTemporary(declared, routes.dropAlias(name));
    return [name];
  }
  const { topology, caller } = await connectedSite();
  let stats = await admin.stats(name);
  if (onlySubscription && stats && stats.kind !== 'subscription') {
    // A subscription that this app has not declared counts as a queue, but it never has a plain queue's arguments.
    if (stats.kind === 'topic' || declared || (await topology.isOurs(name))) throw notASubscription(name, stats.kind);
  }
  if (stats && stats.consumers > 0 && !isConsumedHere) {
    for (const queue of stats.kind === 'topic' ? stats.subscriptions : [name]) await caller.hasConsumers(queue);
    stats = await admin.stats(name);
  }
  // A consumer that is paused has no channel, so the broker does not count it.
  if (stats) assertRemovable(name, isConsumedHere ? { ...stats, consumers: 1 } : stats, discard);
  const isTopic = stats?.kind === 'topic';
  for (const queue of isTopic ? (stats?.subscriptions ?? []) : [name]) {
    routes.drop(queue);
    if (stats) await topology.removeQueue(queue);
  }
  if (isTopic) {
    await topology.removeTopic(name);
    routes.drop(name);
  }
  return [name, ...(stats?.subscriptions ?? [])];
}

function topicOf(spec: Spec): string | undefined {
  return spec.kind === 'subscription' ? spec.topic.name : undefined;
}

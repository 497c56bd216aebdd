import { Admin } from '../admin/admin.js';
import type { DestinationStatus } from '../admin/overview.js';
import type { BeanStatus } from '../container/bean-status.js';
import { isTemporaryName } from '../core/destination-spec.js';
import type { Stats } from '../provider/provider.js';
import type { Caller } from './caller.js';
import type { OverviewAnswer, Served } from './served.js';

/* Lists and figures, cut down to what one user may know. */

const HIDDEN = 'hidden without the right "browse"';

export async function overviewFor(caller: Caller, served: Served): Promise<OverviewAnswer> {
  const { admin, user } = caller;
  const [providers, destinations] = await Promise.all([admin.providers(), destinationsFor(caller)]);
  const health = served.health();
  const own = {
    user: { name: user.name, role: user.role, rights: user.rights.granted },
    destinations,
    beans: await beansFor(caller),
  };
  if (user.rights.hasEverywhere('browse')) {
    const connections = Admin.servesBroker(admin) ? await admin.connections() : undefined;
    return { ...own, health, providers, bridges: await admin.bridges(), connections };
  }
  // Problems can name hosts, errors and other people's destinations.
  return {
    ...own,
    health: { ...health, problems: [] },
    providers: providers.map(({ name, kind, reach, connection }) => ({
      name,
      kind,
      reach,
      connection,
      problems: [],
      storage: undefined,
    })),
    bridges: [],
  };
}

export async function destinationsFor(caller: Caller): Promise<DestinationStatus[]> {
  const all = await caller.admin.destinations();
  return all.filter(({ name }) => caller.sees(name)).map((each) => statsFor(caller, each));
}

export function statsFor<T extends Stats>(caller: Caller, stats: T): T {
  const isShown = (name: string): boolean =>
    isTemporaryName(name) ? caller.user.rights.hasEverywhere('browse') : caller.sees(name);
  return { ...stats, subscriptions: stats.subscriptions.filter(isShown) };
}

export async function beansFor(caller: Caller): Promise<BeanStatus[]> {
  const all = await caller.admin.beans();
  if (caller.user.rights.hasEverywhere('browse')) return all;
  return all.filter(({ source }) => caller.sees(source.name)).map((bean) => beanFor(caller, bean));
}

/** An error can quote a body, and an id can say as much as one. */
function beanFor(caller: Caller, bean: BeanStatus): BeanStatus {
  const { source, errorsTo, sendsTo, outage, handlers } = bean;
  const shown = {
    ...bean,
    errorsTo: errorsTo && caller.sees(errorsTo.name) ? errorsTo : undefined,
    sendsTo: sendsTo.filter(({ name }) => caller.sees(name)),
  };
  if (caller.user.rights.has('browse', source.name)) return shown;
  return {
    ...shown,
    outage: outage && { since: outage.since, error: { name: 'Error', message: HIDDEN } },
    handlers: handlers.map((handler) => ({ ...handler, messageId: HIDDEN })),
  };
}

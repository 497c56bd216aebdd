import { BeanpostError } from '../../core/errors.js';
import { type FaultPoints, undergo } from '../../core/faults/fault-points.js';
import type { Environment, Logbooks, Provider } from '../provider.js';
import { FaultyCommits } from './faulty-commits.js';
import { FaultyConsumer } from './faulty-consumer.js';
import { Handouts } from './handouts.js';

/** Gives any provider the points `connect`, `send`, `deliver` and `acknowledge`. Its other members pass through. */
export function withFaults(provider: Provider, points: FaultPoints, environment: Environment): Provider {
  const handouts = new Handouts(provider, environment);
  // With no connection to cut, what is left of a drop is its effect: every unsettled delivery is taken back.
  const dropConnection = (): void => (provider.dropConnection ? provider.dropConnection() : handouts.takeBack());
  const parts = { points, handouts, dropConnection };
  const commits = new FaultyCommits(provider, parts);
  const topics = new Map<string, string>();
  let closings = 0;

  const changed: Partial<Provider> = {
    dropConnection,
    commit: (sends, settlements, ...rest) =>
      commits.commit(sends, settlements, (...parts) => provider.commit(...parts, ...rest)),
    logbooks: provider.logbooks && throughCommits(provider.logbooks, commits),
    async open(given) {
      const firing = points.meet('connect');
      const before = closings;
      if (firing && firing.action !== 'drop') await undergo(firing, { code: 'CONNECTION_FAILED' });
      if (closings > before) throw new BeanpostError('STOPPED', 'The provider was closed while it was connecting.');
      await provider.open({ ...given, beforeReconnect: () => points.pass('connect', { code: 'CONNECTION_FAILED' }) });
      if (firing?.action === 'drop') dropConnection();
    },
    declare(specs, ...rest) {
      for (const spec of specs) if (spec.kind === 'subscription') topics.set(spec.name, spec.topic.name);
      return provider.declare(specs, ...rest);
    },
    consume(source, wake) {
      const topic = topics.get(source.name);
      return new FaultyConsumer(source, topic ? [source.name, topic] : [source.name], wake, parts).open(provider);
    },
    close() {
      closings++;
      return provider.close();
    },
  };

  return new Proxy(changed as Provider, {
    has: (_, key) => key in changed || key in provider,
    get(_, key) {
      if (Object.hasOwn(changed, key)) return Reflect.get(changed, key);
      const member: unknown = Reflect.get(provider, key);
      return typeof member === 'function' ? member.bind(provider) : member;
    },
  });
}

/** The commits of a served broker's clients meet the points too. */
function throughCommits(logbooks: Logbooks, commits: FaultyCommits): Logbooks {
  return {
    keepReplies: (isAwaited) => logbooks.keepReplies(isAwaited),
    async open(client) {
      const logbook = await logbooks.open(client);
      return {
        runs: logbook.runs,
        commit: (number, sends, settlements, deadline) =>
          commits.commit(sends, settlements, (...parts) => logbook.commit(number, ...parts, deadline)),
        forgetBelow: (number) => logbook.forgetBelow(number),
        close: () => logbook.close(),
        discard: () => logbook.discard(),
      };
    },
  };
}

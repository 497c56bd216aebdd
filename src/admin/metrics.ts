import type { Metric } from 'prom-client';
import type { BridgeStatus } from '../bridge/running-bridge.js';
import type { BeanStatus } from '../container/bean-status.js';
import type { DestinationSummary, ProviderStatus } from './overview.js';

export interface Figures {
  readonly providers: readonly ProviderStatus[];
  readonly destinations: readonly DestinationSummary[];
  readonly beans: readonly BeanStatus[];
  readonly bridges: readonly BridgeStatus[];
}

type Labels = Record<string, string | number>;
type Point = readonly [value: number | boolean | undefined, labels?: Labels];

interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly values: readonly object[];
}

/** In Prometheus's text format. A figure that a provider cannot tell is left out. */
export async function renderMetrics({ providers, destinations, beans, bridges }: Figures): Promise<string> {
  const { Registry } = await import('prom-client');
  const provider = familiesOf(providers, ({ name }) => ({ provider: name }));
  const destination = familiesOf(destinations, ({ provider, name, kind }) => ({ provider, destination: name, kind }));
  const bean = familiesOf(beans, ({ name, source }) => ({ bean: name, destination: source.name }));
  const bridge = familiesOf(bridges, ({ name, from, to }) => ({ bridge: name, from: from.provider, to: to.provider }));
  const seconds = (time: number | undefined): number | undefined => time && time / 1000;
  const families = [
    provider('provider_up', 'Whether it is connected and takes sends.', (each) => [[each.connection === 'up']]),
    provider('store_bytes', "The size of the broker's store.", (each) => [[each.storage?.size]]),
    provider('store_free_bytes', "Free space on the store's disk.", (each) => [[each.storage?.free]]),
    destination('messages', 'Messages held.', (each) => [
      [each.current, { state: 'current' }],
      [each.pending, { state: 'pending' }],
    ]),
    destination('message_bytes', 'The bodies held.', (each) => [[each.bytes]]),
    destination('messages_received_total', 'Messages found at start, or received since.', (each) => [[each.total]]),
    destination('oldest_message_age_seconds', 'Since the oldest message was sent.', (each) => [
      [each.current + each.pending === 0 ? 0 : seconds(each.oldestAge)],
    ]),
    destination('consumers', 'Open consumers.', (each) => [[each.consumers]]),
    destination('paused', 'Whether anything of it is paused.', (each) => [[each.paused.length > 0]]),
    bean('bean_messages_total', 'Runs, by how they ended.', (each) =>
      (['handled', 'retried', 'parked'] as const).map((outcome) => [each[outcome], { outcome }]),
    ),
    bean('bean_concurrency', 'The most handlers at once.', (each) => [[each.concurrency]]),
    bean('bean_running_handlers', 'Handlers that have not returned.', (each) => [[each.handlers.length]]),
    bean('bean_longest_handler_seconds', 'The age of the oldest running handler.', (each) => [
      [seconds(each.handlers.reduce((most, { age }) => Math.max(most, age), 0))],
    ]),
    bean('bean_suspended', 'Whether its breaker has suspended delivery.', (each) => [[each.outage !== undefined]]),
    bridge('bridge_forwarded_total', 'Messages that have crossed.', (each) => [[each.forwarded]]),
    bridge('bridge_up', 'Whether it is forwarding.', (each) => [[each.problem === undefined]]),
    durationsOf(beans),
  ];
  const registry = new Registry();
  // A registry needs only this of a metric. Filling its gauges would hash the labels of every point, on every scrape.
  for (const family of families) registry.registerMetric({ name: family.name, get: () => family } as unknown as Metric);
  return registry.metrics();
}

function familiesOf<T>(
  items: readonly T[],
  labelsOf: (item: T) => Labels,
): (name: string, help: string, read: (item: T) => Point[]) => Family {
  return (name, help, read) => ({
    name: `beanpost_${name}`,
    help,
    type: name.endsWith('_total') ? 'counter' : 'gauge',
    values: items.flatMap((item) =>
      read(item).flatMap(([value, labels]) =>
        value === undefined ? [] : { value: Number(value), labels: { ...labelsOf(item), ...labels } },
      ),
    ),
  });
}

function durationsOf(beans: readonly BeanStatus[]): Family {
  const name = 'beanpost_bean_handler_seconds';
  const values = beans.flatMap(({ name: bean, source, durations: { buckets, count, sum } }) => {
    const labels = { bean, destination: source.name };
    const bucket = (le: number | string, value: number): object => ({
      metricName: `${name}_bucket`,
      labels: { ...labels, le },
      value,
    });
    return [
      ...buckets.map((each) => bucket(each.upTo / 1000, each.count)),
      bucket('+Inf', count),
      { metricName: `${name}_sum`, labels, value: sum / 1000 },
      { metricName: `${name}_count`, labels, value: count },
    ];
  });
  return { name, help: 'How long handlers took.', type: 'histogram', values };
}

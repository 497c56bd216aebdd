import type { Place } from '../../../session/link.js';
import type { OverviewAnswer } from '../../served.js';
import { keyOf } from '../data/history.js';
import { hrefOf, hrefTo } from '../data/route.js';
import { compact, rate } from '../ui/format.js';
import type { IconName } from '../ui/icons.js';

export interface FlowNode {
  readonly key: string;
  readonly icon: IconName;
  readonly name: string;
  readonly note: string;
  readonly href: string;
  readonly tone?: 'warn' | 'bad' | undefined;
  /** Messages are leaving it now. */
  readonly isActive?: boolean;
  readonly next: FlowNode[];
}

/** Sets of nodes that exchange messages, the largest first. An error destination is drawn only while it holds some. */
export function flowsOf({ destinations, beans, bridges }: OverviewAnswer): FlowNode[][] {
  const statuses = new Map(destinations.map((each) => [keyOf(each), each]));
  const nodes = new Map<string, FlowNode>();
  const add = (node: Omit<FlowNode, 'next'>): FlowNode => {
    const kept = nodes.get(node.key) ?? { ...node, next: [] };
    nodes.set(node.key, kept);
    return kept;
  };
  const nodeAt = (place: Place): FlowNode => {
    const known = { key: keyOf(place), name: place.name, href: hrefTo(place) };
    const status = statuses.get(known.key);
    if (!status) return add({ ...known, icon: 'queue', note: 'not listed' });
    const { kind, isParking, current, rates, paused } = status;
    if (isParking)
      return add({
        ...known,
        icon: 'warning',
        note: `${compact(current)} parked`,
        tone: current > 0 ? 'bad' : undefined,
      });
    const depth = kind === 'topic' ? 'topic' : `${compact(current)} waiting`;
    const note = `${depth} · ${paused.length > 0 ? 'paused' : `${rate(rates.out)}/s`}`;
    return add({ ...known, icon: kind, note, tone: paused.length > 0 ? 'warn' : undefined, isActive: rates.out > 0 });
  };
  const join = (from: FlowNode, to: FlowNode): void => {
    if (!from.next.includes(to)) from.next.push(to);
  };

  for (const { name, source, sendsTo, errorsTo, state, handlers, concurrency } of beans) {
    const from = nodeAt(source);
    const bean = add({
      key: `bean ${name}`,
      icon: 'bean',
      name,
      note: state === 'running' ? `${handlers.length} of ${concurrency} busy` : state,
      href: hrefOf({ page: 'beans', name }),
      tone: state === 'running' ? undefined : state === 'suspended' ? 'bad' : 'warn',
      isActive: from.isActive,
    });
    join(from, bean);
    for (const place of sendsTo) join(bean, nodeAt(place));
    const errors = errorsTo && statuses.get(keyOf(errorsTo));
    if (errors && errors.current + errors.consumers > 0) join(bean, nodeAt(errors));
  }
  bridges.forEach(({ from, to, forwarded, problem }, index) => {
    const source = nodeAt(from);
    const note = problem ? 'held up' : `${compact(forwarded)} forwarded`;
    const tone = problem ? 'warn' : undefined;
    const bridge = add({
      key: `bridge ${index}`,
      icon: 'bridge',
      name: 'Bridge',
      note,
      href: '#/',
      tone,
      isActive: source.isActive,
    });
    join(source, bridge);
    join(bridge, nodeAt(to));
  });
  for (const topic of destinations)
    for (const name of topic.subscriptions) join(nodeAt(topic), nodeAt({ name, provider: topic.provider }));
  return connectedSets([...nodes.values()]).sort((a, b) => b.length - a.length);
}

function connectedSets(nodes: readonly FlowNode[]): FlowNode[][] {
  const neighbours = new Map(nodes.map((node) => [node, [...node.next]]));
  for (const node of nodes) for (const next of node.next) neighbours.get(next)?.push(node);
  const seen = new Set<FlowNode>();
  return nodes.flatMap((first) => {
    if (seen.has(first)) return [];
    const set = new Set([first]);
    for (const node of set) {
      seen.add(node);
      for (const other of neighbours.get(node) ?? []) set.add(other);
    }
    return [[...set]];
  });
}

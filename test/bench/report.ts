import type { Entrant } from './suites.js';
import { type Figures, median, workloads } from './workloads.js';

export type Measured = Figures & { readonly memory: number };

/** One workload: for each entrant its rounds, which are fewer if some failed, and none if it cannot take part. */
export interface Comparison {
  readonly workload: string;
  readonly rounds: Measured[][];
}

export interface Results {
  readonly suite: string;
  readonly entrants: Pick<Entrant, 'label' | 'isAside'>[];
  readonly comparisons: Comparison[];
}

type Field = Exclude<keyof Measured, 'seconds'>;

const whole = (value: number) => Math.round(value).toLocaleString('en-US');
const fine = (value: number) => value.toFixed(value < 10 ? 2 : 0);

export function mediansOf({ rounds }: Comparison, field: Field) {
  return rounds.map((all) => (all.length > 0 ? median(all.map((each) => each[field] as number)) : undefined));
}

/** Above 1, beanpost is ahead. */
function ratioOf({ entrants }: Results, medians: (number | undefined)[], field: Field) {
  const [ours = 0, ...peers] = medians.filter((value, at) => value !== undefined && !entrants[at]?.isAside) as number[];
  if (peers.length === 0) return '';
  return `${(field === 'rate' ? ours / Math.max(...peers) : Math.min(...peers) / ours).toFixed(2)}x`;
}

function table(results: Results, title: string, isLatency: boolean, fields: Field[], show: (value: number) => string) {
  const comparisons = results.comparisons.filter(
    ({ workload }) => (workloads[workload]?.isLatency ?? false) === isLatency,
  );
  const rows = comparisons.flatMap((comparison) =>
    fields.map((field) => {
      const medians = mediansOf(comparison, field);
      const name = isLatency ? `${comparison.workload}, ${field}` : comparison.workload;
      return [
        name,
        ...medians.map((value) => (value === undefined ? '' : show(value))),
        ratioOf(results, medians, field),
      ];
    }),
  );
  const head = [title, ...results.entrants.map(({ label }) => label), 'Against the best peer'];
  return rows.length === 0
    ? []
    : [[head, head.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n')];
}

export function tablesOf(results: Results) {
  return [
    ...table(results, 'Per second', false, ['rate'], whole),
    ...table(results, 'Latency, ms', true, ['p50', 'p99'], fine),
    ...table(results, 'CPU per message with the server, µs', false, ['cpu'], whole),
    ...table(results, 'CPU per message in the client, µs', false, ['ownCpu'], whole),
    ...table(results, "The client's peak memory, MB", false, ['memory'], whole),
  ].join('\n\n');
}

/** Each entrant's lowest and highest round. */
export function spreadOf({ entrants }: Results, { workload, rounds }: Comparison, wanted: number) {
  const [field, show] = workloads[workload]?.isLatency ? (['p50', fine] as const) : (['rate', whole] as const);
  const spreads = rounds.flatMap((all, at) => {
    const values = all.map((each) => each[field] as number);
    const failed = all.length < wanted ? ` (${wanted - all.length} failed)` : '';
    return all.length === 0
      ? []
      : `${entrants[at]?.label} ${show(Math.min(...values))}-${show(Math.max(...values))}${failed}`;
  });
  return `${workload}: ${spreads.join(', ')}`;
}

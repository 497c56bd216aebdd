import type { JSX } from 'preact';
import type { BeanStatus } from '../../../container/bean-status.js';
import type { RunningHandler } from '../../../container/runner.js';
import { useConsole } from '../data/context.js';
import { hrefOf } from '../data/route.js';
import { useFilter } from '../ui/filter.js';
import { ago, duration, number } from '../ui/format.js';
import { Card, PageHead } from '../ui/frame.js';
import { Icon } from '../ui/icons.js';
import { PlaceLink } from '../ui/place.js';
import { Empty, Notice } from '../ui/states.js';
import { Amount, type Column, Table } from '../ui/table.js';
import { Concurrency, ResumeBean } from './bean-controls.js';

interface TableProps {
  readonly pageSize: number;
  /** The name of one bean. */
  readonly only?: string | undefined;
}

const STATES = {
  running: ['good', 'Running', 'It takes messages as they come.'],
  paused: ['warn', 'Paused', 'Consumption is paused on the destination that it reads.'],
  blocked: ['warn', 'Blocked', 'Production is paused on a destination that it sends to.'],
  suspended: ['bad', 'Suspended', 'Its breaker has found an outage.'],
} as const;

function total(title: string, field: 'handled' | 'retried' | 'parked'): Column<BeanStatus> {
  return {
    title,
    class: 'figure minor',
    cell: (row) => <Amount>{number(row[field])}</Amount>,
    rank: (row) => row[field],
  };
}

const BEANS: readonly Column<BeanStatus>[] = [
  {
    title: 'Name',
    class: 'wide',
    cell: ({ name }) => (
      <span class="named">
        <Icon name="bean" />
        <a class="clip" href={hrefOf({ page: 'beans', name })} title={name}>
          {name}
        </a>
      </span>
    ),
  },
  { title: 'Reads', class: 'minor', cell: ({ source }) => <PlaceLink place={source} /> },
  {
    title: 'State',
    cell: ({ state }) => (
      <span class={`state ${STATES[state][0]}`} title={STATES[state][2]}>
        {STATES[state][1]}
      </span>
    ),
  },
  { title: 'Busy', cell: (bean) => <Concurrency bean={bean} /> },
  total('Handled', 'handled'),
  total('Retried', 'retried'),
  total('Parked', 'parked'),
  {
    title: 'Mean time',
    class: 'figure minor',
    cell: ({ durations: { sum, count } }) => <Amount>{duration(count > 0 ? sum / count : undefined)}</Amount>,
  },
];

const HANDLERS: readonly Column<RunningHandler>[] = [
  { title: 'Bean', class: 'roomy', cell: ({ bean }) => <span class="clip">{bean}</span> },
  { title: 'Destination', class: 'roomy minor', cell: ({ destination }) => <span class="clip">{destination}</span> },
  {
    title: 'Message',
    class: 'wide',
    cell: ({ messageId, stuck }) => (
      <span class="named">
        <code class="clip">{messageId}</code>
        {stuck && <span class="badge bad">rolled back, and still running</span>}
      </span>
    ),
  },
  { title: 'Running for', class: 'figure', cell: ({ age }) => duration(age) },
];

/** All beans, or the one that is named. */
export function BeansPage({ name }: { readonly name: string | undefined }): JSX.Element {
  return (
    <>
      <PageHead
        title={name ?? 'Beans'}
        about="In this process, since it started."
        actions={name !== undefined && <a href="#/beans">All beans</a>}
      />
      <BeanTable pageSize={25} only={name} />
      <HandlerTable pageSize={15} only={name} />
    </>
  );
}

export function BeanTable({ pageSize, only }: TableProps): JSX.Element {
  const { beans } = useConsole().overview;
  const filter = useFilter('Filter beans');
  const rows = beans.filter(({ name }) => (only === undefined ? filter.fits(name) : name === only));
  return (
    <Card title="Beans" actions={only === undefined && beans.length > pageSize && filter.input}>
      {rows.map(
        ({ name, source, outage }) =>
          outage && (
            <Notice key={name} tone="bad" title={`${name} was suspended ${ago(outage.since)}`}>
              <p>
                {outage.error.name}: {outage.error.message}
              </p>
              <p>Its breaker tries one message at a time, and resumes when one succeeds.</p>
              <ResumeBean name={name} source={source} />
            </Notice>
          ),
      )}
      {rows.length > 0 ? (
        <Table columns={BEANS} rows={rows} keyOf={({ name }) => name} pageSize={pageSize} filter={filter.text} />
      ) : (
        <Empty title={beans.length > 0 ? 'No bean has that name' : 'This process has no beans'} />
      )}
    </Card>
  );
}

export function HandlerTable({ pageSize, only }: TableProps): JSX.Element {
  const handlers = useConsole()
    .overview.beans.flatMap((bean) => (bean.name === (only ?? bean.name) ? bean.handlers : []))
    .sort((a, b) => b.age - a.age);
  return (
    <Card title="Running handlers" about="the oldest first">
      {handlers.length > 0 ? (
        <Table columns={HANDLERS} rows={handlers} keyOf={(_, index) => `${index}`} pageSize={pageSize} />
      ) : (
        <Empty title="No handler is running" />
      )}
    </Card>
  );
}

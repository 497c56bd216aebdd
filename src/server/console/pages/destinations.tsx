import type { JSX } from 'preact';
import type { DestinationStatus } from '../../../admin/overview.js';
import { useConsole } from '../data/context.js';
import { keyOf } from '../data/history.js';
import { useFilter } from '../ui/filter.js';
import { duration, number, rate, size } from '../ui/format.js';
import { Card, PageHead } from '../ui/frame.js';
import { Icon } from '../ui/icons.js';
import { PauseBadges, PlaceLink } from '../ui/place.js';
import { Empty } from '../ui/states.js';
import { Amount, type Column, Table } from '../ui/table.js';

interface Props {
  readonly pageSize: number;
  /** Leaves out error and expiration destinations that are empty, and puts the deepest first if not all fit. */
  readonly isBrief?: boolean;
}

function figure(
  title: string,
  read: (row: DestinationStatus) => number | undefined,
  format: (value: number) => string,
  kind = 'figure minor',
): Column<DestinationStatus> {
  const cell = (row: DestinationStatus): JSX.Element => {
    const value = read(row);
    return <Amount>{value === undefined ? '–' : format(value)}</Amount>;
  };
  return { title, class: kind, cell, rank: (row) => read(row) ?? -1 };
}

const COLUMNS: readonly Column<DestinationStatus>[] = [
  {
    title: 'Name',
    class: 'wide',
    cell: (row) => (
      <span class={row.isParking && row.current > 0 ? 'named bad' : 'named'}>
        <Icon name={row.isParking ? 'warning' : row.kind} />
        <PlaceLink place={row} />
        <PauseBadges destination={row} />
      </span>
    ),
  },
  { title: 'Kind', class: 'minor about', cell: ({ kind, isParking }) => (isParking ? 'parked' : kind) },
  figure('Waiting', (row) => row.current, number, 'figure'),
  figure('Pending', (row) => row.pending, number),
  figure('In/s', (row) => row.rates.in, rate),
  figure('Out/s', (row) => row.rates.out, rate),
  figure('Oldest', (row) => row.oldestAge, duration),
  figure('Size', (row) => row.bytes, size),
  figure('Consumers', (row) => row.consumers, number),
];
const PROVIDER: Column<DestinationStatus> = {
  title: 'Provider',
  class: 'minor about',
  cell: ({ provider }) => (
    <span class="clip short" title={provider}>
      {provider}
    </span>
  ),
};

export function DestinationsPage(): JSX.Element {
  return (
    <>
      <PageHead title="Destinations" about="Open one to browse its messages, pause it or send to it." />
      <DestinationTable pageSize={50} />
    </>
  );
}

export function DestinationTable({ pageSize, isBrief }: Props): JSX.Element {
  const { destinations } = useConsole().overview;
  const filter = useFilter('Filter destinations');
  const rows = destinations.filter(({ name, isParking, current, pending }) =>
    filter.text ? filter.fits(name) : !(isBrief && isParking && current + pending === 0),
  );
  const names = new Set(destinations.map(({ name }) => name));
  const needsProvider = names.size < destinations.length;
  return (
    <Card title={isBrief ? 'Destinations' : 'Queues, topics and subscriptions'} actions={filter.input}>
      {rows.length > 0 ? (
        <Table
          columns={needsProvider ? COLUMNS.toSpliced(2, 0, PROVIDER) : COLUMNS}
          rows={rows}
          keyOf={keyOf}
          pageSize={pageSize}
          filter={filter.text}
          order={isBrief && rows.length > pageSize ? 'Waiting' : undefined}
        />
      ) : filter.text ? (
        <Empty title="No destination has that in its name" />
      ) : (
        <Empty title="No destinations">One is listed once a bean reads it or the app sends to it.</Empty>
      )}
    </Card>
  );
}

import type { JSX } from 'preact';
import type { ProviderStatus } from '../../../admin/overview.js';
import type { BridgeStatus } from '../../../bridge/running-bridge.js';
import { useConsole } from '../data/context.js';
import { number, size } from '../ui/format.js';
import { Card } from '../ui/frame.js';
import { PlaceLink } from '../ui/place.js';
import { Amount, type Column, Table } from '../ui/table.js';

const CONNECTIONS = { up: ['good', 'Connected'], blocked: ['warn', 'Blocked'], down: ['bad', 'Down'] } as const;

const BRIDGES: readonly Column<BridgeStatus>[] = [
  { title: 'From', class: 'roomy', cell: ({ from }) => <PlaceLink place={from} /> },
  { title: 'To', class: 'roomy', cell: ({ to }) => <PlaceLink place={to} /> },
  {
    title: 'State',
    class: 'prose',
    cell: ({ problem }) => (
      <span class={problem ? 'state warn' : 'state good'}>{problem ? `Held up: ${problem}` : 'Forwarding'}</span>
    ),
  },
  { title: 'Forwarded', class: 'figure', cell: ({ forwarded }) => <Amount>{number(forwarded)}</Amount> },
];

const PROVIDERS: readonly Column<ProviderStatus>[] = [
  { title: 'Name', class: 'roomy', cell: ({ name }) => <span class="clip">{name}</span> },
  { title: 'Kind', class: 'roomy minor', cell: ({ kind }) => kind },
  {
    title: 'State',
    class: 'prose',
    cell: ({ connection, problems }) => (
      <span class={`state ${CONNECTIONS[connection][0]}`}>{[CONNECTIONS[connection][1], ...problems].join(' · ')}</span>
    ),
  },
  { title: 'Store', class: 'figure', cell: ({ storage }) => <Amount>{size(storage?.size)}</Amount> },
  { title: 'Free disk', class: 'figure', cell: ({ storage }) => <Amount>{size(storage?.free)}</Amount> },
];

export function BridgeTable(): JSX.Element {
  return (
    <Card title="Bridges">
      <Table columns={BRIDGES} rows={useConsole().overview.bridges} keyOf={(_, index) => `${index}`} pageSize={10} />
    </Card>
  );
}

export function ProviderTable(): JSX.Element {
  return (
    <Card title="Providers">
      <Table columns={PROVIDERS} rows={useConsole().overview.providers} keyOf={({ name }) => name} pageSize={10} />
    </Card>
  );
}

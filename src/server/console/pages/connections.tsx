import type { JSX } from 'preact';
import type { ConnectionStatus } from '../../../admin/connections.js';
import { useConsole } from '../data/context.js';
import { ActionDialog } from '../ui/action-dialog.js';
import { ago, counted, NONE, number } from '../ui/format.js';
import { Card, PageHead } from '../ui/frame.js';
import { Closed, Empty } from '../ui/states.js';
import { Amount, type Column, Table } from '../ui/table.js';

function figure(
  title: string,
  rank: (row: ConnectionStatus) => number,
  kind: string = 'figure',
): Column<ConnectionStatus> {
  return { title, class: kind, rank, cell: (row) => <Amount>{number(rank(row))}</Amount> };
}

function clipped(text: string): JSX.Element {
  return (
    <span class="clip" title={text}>
      {text || NONE}
    </span>
  );
}

const COLUMNS: readonly Column<ConnectionStatus>[] = [
  { title: 'Client', cell: ({ clientId }) => clipped(clientId) },
  { title: 'User', cell: ({ user }) => user },
  { title: 'Address', class: 'minor', cell: ({ address }) => address },
  { title: 'Connected', class: 'minor', cell: ({ since }) => ago(since) },
  { title: 'Consumes', class: 'wide', cell: ({ consumes }) => clipped(consumes.join(', ')) },
  figure('Holds', ({ unacknowledged }) => unacknowledged),
  figure('Sent', ({ sent }) => sent, 'figure minor'),
  figure('Acknowledged', ({ acknowledged }) => acknowledged, 'figure minor'),
];
const CLOSING: Column<ConnectionStatus> = {
  title: 'Action',
  class: 'figure',
  cell: (row) => <CloseButton connection={row} />,
};

export function ConnectionsPage(): JSX.Element {
  return (
    <>
      <PageHead title="Connections" about="The processes that use this app's broker over WebSocket." />
      <Card title="Clients">
        <Clients />
      </Card>
    </>
  );
}

function Clients(): JSX.Element {
  const { overview, rights } = useConsole();
  const { connections } = overview;
  if (!rights.hasEverywhere('browse')) return <Closed name="*" />;
  if (!connections) return <Empty title="This app does not serve its broker" />;
  if (connections.length === 0)
    return (
      <Empty title="No client is connected">
        A process connects with this address, as ws:// or wss://, for its provider.
      </Empty>
    );
  const columns = rights.hasEverywhere('manage') ? [...COLUMNS, CLOSING] : COLUMNS;
  return <Table columns={columns} rows={connections} keyOf={({ clientId }) => clientId} pageSize={50} />;
}

function CloseButton({
  connection: { clientId, unacknowledged },
}: {
  readonly connection: ConnectionStatus;
}): JSX.Element {
  const { api, open } = useConsole();
  const close = async (): Promise<string> => {
    await api.post({ path: `connections/${encodeURIComponent(clientId)}/close` });
    return `Closed the connection of ${clientId}.`;
  };
  const dialog = (
    <ActionDialog title={`Close the connection of ${clientId}?`} verb="Close it" isDestructive act={close}>
      <p>
        What it holds (<strong>{counted(unacknowledged, 'message')}</strong> now) is delivered again, at no cost in
        attempts.
      </p>
      <p class="about">A client that is alive connects again. To keep it out, change its token.</p>
    </ActionDialog>
  );
  return (
    <button type="button" class="small" aria-label={`Close the connection of ${clientId}`} onClick={() => open(dialog)}>
      Close…
    </button>
  );
}

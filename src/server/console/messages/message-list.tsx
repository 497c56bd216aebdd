import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Place } from '../../../session/link.js';
import type { ShownMessage } from '../../shown-message.js';
import { useConsole, useReach } from '../data/context.js';
import { useLoaded } from '../data/loaded.js';
import { ago, counted, dateOf, size } from '../ui/format.js';
import { Pager } from '../ui/paging.js';
import { Empty, Fault, Loading } from '../ui/states.js';
import { type Column, Table } from '../ui/table.js';
import type { Scope } from './changes.js';
import { findPage } from './find-page.js';
import { MessageDrawer } from './message-drawer.js';

interface Props extends Pick<Scope, 'selection'> {
  readonly place: Place;
  readonly isNarrowed: boolean;
}

const PAGE = { limit: 25, maxBytes: 8_192 };
const PREVIEW_LENGTH = 200;
const FILL_TIME = 1_000;

export function MessageList({ place, selection, isNarrowed }: Props): JSX.Element {
  const { api, revision, open } = useConsole();
  const patience = useReach(place) === undefined ? FILL_TIME : 0;
  // The cursor of each page after the first, up to this one.
  const [trail, setTrail] = useState<readonly string[]>([]);
  const { value, error, isLoading, reload } = useLoaded(
    (signal) => findPage(api, place, { ...selection, ...PAGE, cursor: trail.at(-1) }, patience, signal),
    [trail, revision],
  );
  if (!value && !error) return <Loading>{isNarrowed ? 'Searching…' : 'Reading messages…'}</Loading>;
  const { messages = [], cursor } = value ?? {};
  const columns: Column<ShownMessage>[] = [
    {
      title: 'Id',
      cell: (message) => (
        <button
          type="button"
          class="plain link mono clip"
          title={message.id}
          onClick={() => open(<MessageDrawer place={place} listed={message} />)}
        >
          {message.id || '(no id)'}
        </button>
      ),
    },
    { title: 'Body', class: 'wide', cell: (message) => <Preview message={message} /> },
    { title: 'Size', class: 'figure minor', cell: (message) => size(message.size) },
    {
      title: 'Sent',
      class: 'figure minor',
      cell: ({ timestamp }) => <span title={dateOf(timestamp)}>{ago(timestamp)}</span>,
    },
  ];
  const emptiness = trail.length > 0 ? 'There are no more messages' : isNarrowed ? 'No message matches' : 'No messages';
  return (
    <div aria-busy={isLoading}>
      <Fault error={error} />
      {messages.length > 0 && (
        <Table
          columns={columns}
          rows={messages}
          keyOf={({ id, at }, index) => `${id}\n${at ?? index}`}
          pageSize={PAGE.limit}
        />
      )}
      {value && messages.length === 0 && <Empty title={emptiness} />}
      <Pager
        previous={trail.length > 0 && !isLoading ? () => setTrail(trail.slice(0, -1)) : undefined}
        next={cursor !== undefined && !isLoading ? () => setTrail([...trail, cursor]) : undefined}
      >
        <button type="button" onClick={reload}>
          Refresh
        </button>
        <span role="status">
          {isLoading ? 'Reading…' : `Page ${trail.length + 1} · ${counted(messages.length, 'message')}`}
        </span>
      </Pager>
    </div>
  );
}

function Preview({ message: { text, failure, due } }: { readonly message: ShownMessage }): JSX.Element {
  return (
    <>
      <span class="named">
        {due !== undefined && due > Date.now() && <span class="badge info">delayed</span>}
        {text ? (
          <code class="clip">{text.slice(0, PREVIEW_LENGTH)}</code>
        ) : (
          <span class="about">{text === undefined ? 'binary' : 'empty'}</span>
        )}
      </span>
      {failure && <span class="clip why">{failure.error.message}</span>}
    </>
  );
}

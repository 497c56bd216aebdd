import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { DestinationStatus } from '../../../admin/overview.js';
import { useConsole, useReach } from '../data/context.js';
import { hrefTo } from '../data/route.js';
import { number } from '../ui/format.js';
import { Card } from '../ui/frame.js';
import { Closed } from '../ui/states.js';
import { DeleteDialog, MoveDialog, ReplayDialog, type Scope } from './changes.js';
import { ExportDialog } from './files.js';
import { LookGate, ReachNotice } from './look-gate.js';
import { MessageList } from './message-list.js';

interface Props {
  readonly destination: DestinationStatus;
  readonly cause: string | undefined;
}

export function Browser({ destination, cause }: Props): JSX.Element {
  const { rights, open } = useConsole();
  const canChange = rights.has('manage', destination.name);
  const canBrowse = rights.has('browse', destination.name);
  const reach = useReach(destination);
  const [{ round, ...query }, setQuery] = useState<Scope['selection'] & { round: number }>({ round: 0 });
  const selection = { ...query, cause };
  const conditions = [
    ...(cause ? ['failed with the chosen cause'] : []),
    ...(query.search ? [`contains “${query.search}”`] : []),
    ...(query.selector ? [`fits the selector ${query.selector}`] : []),
  ];
  const isNarrowed = conditions.length > 0;
  const words = isNarrowed
    ? `every message that ${conditions.join(' and ')}`
    : `every message in ${destination.name} (${number(destination.current)} waiting now)`;
  const scope: Scope = { place: destination, selection, words };
  const action = (label: string, Ask: (scope: Scope) => JSX.Element): JSX.Element => (
    <button type="button" onClick={() => open(<Ask {...scope} />)}>
      {label} {isNarrowed ? 'matches' : 'all'}…
    </button>
  );
  const actions = (
    <>
      {canChange && destination.isParking && action('Replay', ReplayDialog)}
      {canBrowse && action('Export', ExportDialog)}
      {canChange && action('Move', MoveDialog)}
      {canChange && action('Delete', DeleteDialog)}
    </>
  );
  const search = (form: HTMLFormElement): void => {
    const read = (name: string): string | undefined => String(new FormData(form).get(name)).trim() || undefined;
    setQuery({ search: read('search'), selector: read('selector'), round: round + 1 });
  };
  if (!canBrowse) {
    return (
      <Card title="Messages" actions={actions}>
        <Closed name={destination.name} />
      </Card>
    );
  }
  return (
    <Card title="Messages" about="the oldest first" actions={actions}>
      <ReachNotice reach={reach} />
      <form
        class="search"
        onSubmit={(event) => {
          event.preventDefault();
          search(event.currentTarget);
        }}
      >
        <label class="field">
          Search
          <input name="search" type="search" placeholder="Text in the body, headers or error" autocomplete="off" />
        </label>
        <label class="field">
          Selector
          <input name="selector" class="mono" placeholder="region = 'north'" autocomplete="off" spellcheck={false} />
        </label>
        <button type="submit">Find</button>
      </form>
      {cause && (
        <p class="narrowed about">
          Only the messages with one cause of failure. <a href={hrefTo(destination)}>Show every cause</a>
        </p>
      )}
      <LookGate key={round} destination={destination} isAsked={round > 0}>
        <MessageList place={destination} selection={selection} isNarrowed={isNarrowed} />
      </LookGate>
    </Card>
  );
}

import type { JSX } from 'preact';
import { useId } from 'preact/hooks';
import type { Place } from '../../../session/link.js';
import { addressOf } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { ActionDialog } from '../ui/action-dialog.js';
import { counted } from '../ui/format.js';

/** The messages that an action is about. */
export interface Scope {
  readonly place: Place;
  readonly selection: Readonly<Partial<Record<'id' | 'at' | 'search' | 'selector' | 'cause', string | undefined>>>;
  /** Completes "This deletes …". */
  readonly words: string;
  readonly onDone?: () => void;
}

function reportOf(done: string, count: number): string {
  return count > 0 ? `${done} ${counted(count, 'message')}.` : `${done} nothing: no waiting message could be taken.`;
}

export function DeleteDialog({ place, selection, words, onDone }: Scope): JSX.Element {
  const { api } = useConsole();
  return (
    <ActionDialog
      title={`Delete from ${place.name}?`}
      verb="Delete"
      isDestructive
      onDone={onDone}
      act={async (_, work) => reportOf('Deleted', await api.count(addressOf(place, 'purge'), selection, work))}
    >
      <p>
        This deletes <strong>{words}</strong>. It cannot be undone.
      </p>
    </ActionDialog>
  );
}

export function ReplayDialog({ place, selection, words }: Scope): JSX.Element {
  const { api } = useConsole();
  return (
    <ActionDialog
      title={`Replay from ${place.name}?`}
      verb="Replay"
      act={async (_, work) => reportOf('Replayed', await api.count(addressOf(place, 'replay'), selection, work))}
    >
      <p>
        This sends <strong>{words}</strong> back to where it failed, with fresh attempts.
      </p>
    </ActionDialog>
  );
}

export function MoveDialog({ place, selection, words, onDone }: Scope): JSX.Element {
  const { api, overview } = useConsole();
  const listId = useId();
  const others = overview.destinations.filter(
    ({ name, provider }) => provider === place.provider && name !== place.name,
  );
  return (
    <ActionDialog
      title={`Move from ${place.name}?`}
      verb="Move"
      onDone={onDone}
      act={async (fields, work) =>
        reportOf('Moved', await api.count(addressOf(place, 'move'), { ...selection, to: fields.get('to') }, work))
      }
    >
      <p>
        This moves <strong>{words}</strong> to another destination on the same provider.
      </p>
      <label class="field">
        Move to
        <input name="to" list={listId} autocomplete="off" required autofocus />
      </label>
      <datalist id={listId}>
        {others.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </ActionDialog>
  );
}

import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Place } from '../../../session/link.js';
import type { ShownMessage } from '../../shown-message.js';
import { addressOf } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { useTask } from '../data/task.js';
import { Dialog, useClose } from '../ui/dialog.js';
import { Fault } from '../ui/states.js';
import { Body, readableText } from './body.js';
import { DeleteDialog, MoveDialog, type Scope } from './changes.js';
import { Editor } from './editor.js';
import { ExportDialog } from './files.js';
import { findPage } from './find-page.js';
import { FailureFacts, MessageFacts } from './message-facts.js';

interface Props {
  readonly place: Place;
  /** With only the start of its body. */
  readonly listed: ShownMessage;
}

const MOST_BYTES = 1024 * 1024;

export function MessageDrawer({ place, listed }: Props): JSX.Element {
  const { api, rights, changed, open } = useConsole();
  const canChange = rights.has('manage', place.name);
  const close = useClose();
  const { isBusy, error, run } = useTask();
  const [message, setMessage] = useState(listed);
  const [isEditing, setEditing] = useState(false);
  const editor = useRef<HTMLTextAreaElement>(null);
  const { id, at, failure, truncated } = message;
  // Without its position only the id picks it out, and a sender may have used that twice.
  const words = at === undefined ? `every message with the id ${id}` : `the message ${id}`;
  const scope: Scope = { place, selection: { id, at }, words, onDone: close };
  const canReplay = canChange && failure !== undefined;
  const hindrance = hindranceOf(message);

  const readMore = async (): Promise<void> => {
    const [found] = (await findPage(api, place, { id, cursor: at, limit: 1, maxBytes: MOST_BYTES }, 0)).messages;
    if (!found) throw new Error('This message is no longer here.');
    setMessage(found);
  };
  // As a task, it clears the refusal of an edit that is discarded.
  const toggleEditor = async (): Promise<void> => setEditing(!isEditing);
  const replay = async (): Promise<void> => {
    const { count } = await api.post(addressOf(place, 'replay'), { id, at, text: editor.current?.value });
    if (count === 0) throw new Error(`This message is no longer here, or ${failure?.origin} no longer exists.`);
    changed(count === 1 ? `Replayed ${id} to ${failure?.origin}.` : `Replayed ${count} messages with the id ${id}.`);
    close();
  };
  const ask = (label: string, Ask: (scope: Scope) => JSX.Element): JSX.Element => (
    <button type="button" onClick={() => open(<Ask {...scope} />)}>
      {label}
    </button>
  );
  return (
    <Dialog title={`Message in ${place.name}`} isDrawer>
      <div class="dialog-body">
        {failure && <FailureFacts failure={failure} />}
        <section>
          <div class="section-head">
            <h3>Body</h3>
            {truncated && message === listed && (
              <button type="button" class="small" aria-disabled={isBusy} onClick={() => run(readMore)}>
                Read up to 1 MiB
              </button>
            )}
            {canReplay && !hindrance && (
              <button type="button" class="small" onClick={() => run(toggleEditor)}>
                {isEditing ? 'Discard the edit' : 'Edit'}
              </button>
            )}
          </div>
          {isEditing ? (
            <Editor area={editor} initial={readableText(message)} isInvalid={error !== undefined} />
          ) : (
            <Body message={message} />
          )}
          <Fault error={error} />
          <p class="about">
            {truncated && 'This is only the start of the body. An export has all of it. '}
            {canReplay && hindrance}
            {isEditing &&
              `Replaying checks this against the schema of ${failure?.origin}, and replaces the body of ${words}.`}
          </p>
        </section>
        <MessageFacts message={message} />
      </div>
      <div class="dialog-foot">
        {canChange && ask('Delete…', DeleteDialog)}
        {canChange && ask('Move…', MoveDialog)}
        {ask('Export…', ExportDialog)}
        <span />
        {canReplay && (
          <button type="button" class="primary" aria-disabled={isBusy} onClick={() => run(replay)}>
            {isEditing ? 'Replay with this body' : 'Replay'}
          </button>
        )}
      </div>
    </Dialog>
  );
}

/** Why its body cannot be edited, if it cannot. */
function hindranceOf({ text, truncated, parts }: ShownMessage): string | undefined {
  if (text === undefined) return 'A binary body cannot be edited.';
  if (parts !== undefined) return 'A gathered unit of work cannot be edited.';
  return truncated ? 'A body that is cut short cannot be edited.' : undefined;
}

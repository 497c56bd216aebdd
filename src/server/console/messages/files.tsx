import type { JSX } from 'preact';
import type { Place } from '../../../session/link.js';
import { addressOf, type Work } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { ActionDialog } from '../ui/action-dialog.js';
import { counted, size } from '../ui/format.js';
import type { Scope } from './changes.js';

const SAVE_TIME = 60_000;

export function ExportDialog({ place, selection, words }: Scope): JSX.Element {
  const { api } = useConsole();
  // A plain link cannot carry the token.
  const save = async (_: FormData, { signal }: Work): Promise<string> => {
    const file = await api.download(addressOf(place, 'export'), { ...selection, at: undefined }, signal);
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement('a'), { href, download: `${place.name}.jsonl` }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVE_TIME);
    return `Exported ${size(file.size)}.`;
  };
  return (
    <ActionDialog title={`Export from ${place.name}`} verb="Export" act={save}>
      <p>
        This saves <strong>{words}</strong> as JSON Lines, and removes nothing.
      </p>
      <p class="about">
        The browser holds the file until it is complete. For gigabytes, use <code>beanpost export</code>.
      </p>
    </ActionDialog>
  );
}

export function ImportDialog({ place }: { readonly place: Place }): JSX.Element {
  const { api } = useConsole();
  const upload = async (fields: FormData, work: Work): Promise<string> =>
    `Imported ${counted(await api.count(addressOf(place, 'import'), fields.get('file') as File, work), 'message')}.`;
  return (
    <ActionDialog title={`Import into ${place.name}`} verb="Import" act={upload}>
      <label class="field">
        A file of JSON Lines, as an export makes
        <input name="file" type="file" required autofocus />
      </label>
      <p class="about">If any line is bad, nothing is stored.</p>
    </ActionDialog>
  );
}

import type { JSX } from 'preact';
import type { BeanStatus } from '../../../container/bean-status.js';
import type { Address } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { useTask } from '../data/task.js';
import { ActionDialog } from '../ui/action-dialog.js';
import { number } from '../ui/format.js';
import { Fault } from '../ui/states.js';

function addressOf(bean: string, action: string): Address {
  return { path: `beans/${encodeURIComponent(bean)}/${action}` };
}

/** How many of a bean's instances are busy, out of a number that an operator can change. */
export function Concurrency({ bean }: { readonly bean: BeanStatus }): JSX.Element {
  const { api, rights, open } = useConsole();
  const { name, handlers, concurrency } = bean;
  const set = async (fields: FormData): Promise<string> => {
    const wanted = Number(fields.get('concurrency'));
    await api.post(addressOf(name, 'concurrency'), { concurrency: wanted });
    return `The concurrency of ${name} is now ${number(wanted)}.`;
  };
  const dialog = (
    <ActionDialog title={`Concurrency of ${name}`} verb="Change" act={set}>
      <label class="field">
        Messages at a time
        <input name="concurrency" type="number" min={1} defaultValue={concurrency} required autofocus />
      </label>
      <p class="about">It holds for this process, until it restarts. Lowering it interrupts no handler.</p>
    </ActionDialog>
  );
  return (
    <span class="busy">
      <span class="meter minor">
        <i style={{ width: `${Math.min(handlers.length / concurrency, 1) * 100}%` }} />
      </span>
      <span>
        {number(handlers.length)} of {number(concurrency)}
      </span>
      {rights.has('manage', bean.source.name) && (
        <button
          type="button"
          class="small"
          aria-label={`Change the concurrency of ${name}`}
          onClick={() => open(dialog)}
        >
          Change
        </button>
      )}
    </span>
  );
}

export function ResumeBean({ name, source }: Pick<BeanStatus, 'name' | 'source'>): JSX.Element | null {
  const { api, rights, changed } = useConsole();
  const { isBusy, error, run } = useTask();
  const resume = async (): Promise<void> => {
    await api.post(addressOf(name, 'resume'));
    changed(`Resumed ${name}.`);
  };
  if (!rights.has('manage', source.name)) return null;
  return (
    <>
      <button type="button" aria-disabled={isBusy} onClick={() => run(resume)}>
        Resume now
      </button>
      <Fault error={error} />
    </>
  );
}

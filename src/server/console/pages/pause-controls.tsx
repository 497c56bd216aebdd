import type { JSX } from 'preact';
import type { Flow } from '../../../admin/admin-options.js';
import type { DestinationStatus } from '../../../admin/overview.js';
import { addressOf } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { ActionDialog } from '../ui/action-dialog.js';

interface Props {
  readonly destination: DestinationStatus;
}

type Choice = readonly [flow: Flow | '', title: string, effect: string];

const FLOWS: readonly Choice[] = [
  ['consumption', 'Consumption', 'Messages arrive and wait. None is delivered.'],
  ['production', 'Production', 'New sends are refused. Work in flight still lands.'],
  ['insertion', 'Insertion', 'New sends are refused, and what lands stays invisible.'],
];

export function PauseDialog({ destination }: Props): JSX.Element {
  const { api } = useConsole();
  const pause = async (fields: FormData): Promise<string> => {
    const flow = fields.get('flow');
    await api.post(addressOf(destination, 'pause'), { flow });
    return `Paused the ${flow} of ${destination.name}.`;
  };
  const choices = FLOWS.filter(([flow]) => flow !== 'production' || destination.kind !== 'subscription');
  return (
    <ActionDialog title={`Pause ${destination.name}`} verb="Pause" act={pause}>
      <Choices legend="What to pause" choices={choices} />
      <p class="about">A pause lasts until it is resumed, in every process and through restarts.</p>
    </ActionDialog>
  );
}

export function ResumeButton({ destination }: Props): JSX.Element {
  const { api, open } = useConsole();
  const { name, paused } = destination;
  const resume = async (fields: FormData): Promise<string> => {
    await api.post(addressOf(destination, 'resume'), { flow: fields.get('flow') || undefined });
    return `Resumed ${name}.`;
  };
  const held = FLOWS.filter(([flow]) => paused.some((pause) => flow === (pause === 'outage' ? 'production' : pause)));
  const everything: Choice[] = held.length > 1 ? [['', 'Everything', 'Ends each pause below.']] : [];
  const choices = [
    ...everything,
    ...held.map(([flow, title, effect]): Choice => [flow, title, `Until then: ${effect}`]),
  ];
  const dialog = (
    <ActionDialog title={`Resume ${name}`} verb="Resume" act={resume}>
      <Choices legend="What to resume" choices={choices} />
    </ActionDialog>
  );
  return (
    <button type="button" onClick={() => open(dialog)}>
      Resume…
    </button>
  );
}

function Choices({ legend, choices }: { readonly legend: string; readonly choices: readonly Choice[] }): JSX.Element {
  return (
    <fieldset class="choices" aria-label={legend}>
      {choices.map(([flow, title, effect], index) => (
        <label key={flow}>
          <input type="radio" name="flow" value={flow} defaultChecked={index === 0} autofocus={index === 0} />
          <strong>{title}</strong>
          <span class="about">{effect}</span>
        </label>
      ))}
    </fieldset>
  );
}

import type { JSX } from 'preact';
import type { Place } from '../../../session/link.js';
import { addressOf } from '../data/api.js';
import { useConsole } from '../data/context.js';
import { useLoaded } from '../data/loaded.js';
import { ActionDialog } from '../ui/action-dialog.js';
import { Fault, Loading } from '../ui/states.js';
import { Editor } from './editor.js';
import { isJson } from './json-text.js';
import { type Schema, sampleOf } from './sample.js';

const HEADERS = [
  ['type', 'Type', ''],
  ['correlationId', 'Correlation id', ''],
  ['unitOfOrder', 'Unit of order', ''],
  ['delay', 'Delay', '30s'],
] as const;

function propertiesIn(json: string): Record<string, string> {
  if (!json.startsWith('{') || !isJson(json))
    throw new Error('The properties must be a JSON object, such as {"region": "north"}.');
  return Object.fromEntries(
    Object.entries(JSON.parse(json)).map(([name, value]) =>
      typeof value === 'string' ? [`properties.${name}`, value] : [`properties.${name}:`, JSON.stringify(value)],
    ),
  );
}

export function SendDialog({ place }: { readonly place: Place }): JSX.Element {
  const { api } = useConsole();
  const { value, error, isLoading } = useLoaded(
    (signal) => api.get<{ schema?: Schema }>(addressOf(place), {}, signal),
    [],
  );
  const schema = value?.schema;
  const send = async (fields: FormData): Promise<string> => {
    if (isLoading) throw new Error('The schema has not been read yet.');
    const headers = Object.fromEntries(HEADERS.map(([name]) => [name, String(fields.get(name)) || undefined]));
    const options = { ...headers, ...propertiesIn(String(fields.get('properties')).trim() || '{}') };
    const { id } = await api.send(addressOf(place, 'messages'), options, String(fields.get('text')));
    return `Sent ${id} to ${place.name}.`;
  };
  return (
    <ActionDialog title={`Send to ${place.name}`} verb="Send" act={send}>
      <Fault error={error} />
      {isLoading ? (
        <Loading>Reading the schema…</Loading>
      ) : (
        <Editor initial={JSON.stringify(schema ? sampleOf(schema) : {}, undefined, 2)} />
      )}
      <p class="about">
        {schema ? 'The body is filled in from the schema, and checked against it.' : 'The body is JSON or plain text.'}{' '}
        Beans handle it as a real message.
      </p>
      <details>
        <summary>Properties and headers</summary>
        <div class="fields">
          <label class="field">
            Properties
            <input name="properties" class="mono" placeholder='{"region": "north"}' autocomplete="off" />
          </label>
          {HEADERS.map(([name, label, example]) => (
            <label key={name} class="field">
              {label}
              <input name={name} placeholder={example} autocomplete="off" />
            </label>
          ))}
        </div>
      </details>
    </ActionDialog>
  );
}

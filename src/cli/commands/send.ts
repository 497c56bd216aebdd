import { type Command, InvalidArgumentError } from 'commander';
import type { PropertyValue } from '../../core/properties.js';
import { destinationPath } from '../api-client.js';
import { badUsage } from '../faults.js';
import { readBody } from '../input.js';
import { report, type Shown } from '../output.js';
import { define, reaching, wholeNumber } from './define.js';

type Options = Shown & { readonly file?: string; readonly contentType?: string } & Record<string, unknown>;

/** The options that the API takes by the same names. */
const HEADERS = ['id', 'type', 'correlationId', 'unitOfOrder', 'priority', 'delay', 'timeToLive'];

export function addSendCommand(program: Command): void {
  const send = define(
    program,
    'send <destination> [body]',
    'send one message',
    `send orders '{"total":12}' --property region=north --property rush:=true`,
    'send images --file photo.jpg --content-type image/jpeg',
  )
    .option('--file <path>', 'the body, from a file or from - for standard input')
    .option('--content-type <type>', "(default: the codec's, else JSON if it looks like it, else text)")
    .option('--property <name=text>', 'or name:=value for a number or a boolean; may be repeated', addProperty)
    .option('--id <id>', 'a repeat of it is dropped, as in any send')
    .option('--type <text>')
    .option('--correlation-id <id>')
    .option('--unit-of-order <name>')
    .option('--priority <0-9>', '9 is delivered first (default: 4)', wholeNumber)
    .option('--delay <duration>', 'such as 30s or 2h')
    .option('--time-to-live <duration>', 'such as 30s or 2h');
  reaching(send, async (api, [name = '', text], options: Options) => {
    const { file, contentType = file?.endsWith('.json') ? 'application/json' : undefined, property } = options;
    if ((text === undefined) === (file === undefined))
      throw badUsage('Give the body either as an argument or by --file.');
    const asBytes = contentType !== undefined && !/json/i.test(contentType);
    const body = file === undefined ? { text } : await readBody(file, api.signal, asBytes);
    // It could as well be JSON in another encoding, which would arrive as bytes.
    if ('base64' in body && !asBytes)
      throw badUsage(`${file} is not UTF-8 text. Save it as that, or pass --content-type application/octet-stream.`);
    const headers = Object.fromEntries(HEADERS.map((header) => [header, options[header]]));
    const message = { ...body, ...headers, contentType, properties: property };
    const sent = await api.post<{ id: string }>(destinationPath(name, 'messages'), message);
    report(options, sent, `Sent ${sent.id}`);
  });
}

function addProperty(text: string, properties: Record<string, PropertyValue> = {}): Record<string, PropertyValue> {
  const [, name, isTyped, value = ''] = /^(.+?)(:?)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || (isTyped && !/^(true|false|-?(0|[1-9]\d{0,14})(\.\d+)?)$/.test(value)))
    throw new InvalidArgumentError('It must be name=text, name:=true, or name:=12 with up to 15 digits.');
  return { ...properties, [name]: isTyped ? JSON.parse(value) : value };
}

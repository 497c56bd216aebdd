import { type Command, InvalidArgumentError, Option } from 'commander';
import { destinationPath, type Query } from '../api-client.js';
import { badUsage } from '../faults.js';
import { readBody } from '../input.js';
import { report, type Shown } from '../output.js';
import { define, reaching, wholeNumber } from './define.js';

type Options = Shown & { readonly file?: string; readonly contentType?: string; readonly property?: Query } & Record<
    string,
    unknown
  >;

/** The options that the API takes by the same names. */
const HEADERS = ['id', 'type', 'correlationId', 'unitOfOrder', 'priority', 'delay', 'timeToLive', 'replyTo', 'kind'];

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
    .option('--reply-to <destination>', "where the handler's result is sent")
    .option('--unit-of-order <name>')
    .option('--priority <0-9>', '9 is delivered first (default: 4)', wholeNumber)
    .option('--delay <duration>', 'such as 30s or 2h')
    .option('--time-to-live <duration>', 'such as 30s or 2h')
    .addOption(new Option('--kind <kind>', 'create the destination if it does not exist').choices(['queue', 'topic']));
  reaching(send, async (api, [name = '', text], options: Options) => {
    const { file, contentType = file?.endsWith('.json') ? 'application/json' : undefined, property } = options;
    if ((text === undefined) === (file === undefined))
      throw badUsage('Give the body either as an argument or by --file.');
    const asBytes = contentType !== undefined && !/json/i.test(contentType);
    const body = file === undefined ? { text: text as string } : await readBody(file, api.signal, asBytes);
    // It could as well be JSON in another encoding, which would arrive as bytes.
    if ('base64' in body && !asBytes)
      throw badUsage(`${file} is not UTF-8 text. Save it as that, or pass --content-type application/octet-stream.`);
    const headers = Object.fromEntries(HEADERS.map((header) => [header, options[header]])) as Query;
    // A send would make a queue of a slip in the name.
    if (options.kind === undefined) await api.get(destinationPath(name));
    const bytes = 'text' in body ? Buffer.from(body.text) : Buffer.from(body.base64, 'base64');
    const sent = await api.send(destinationPath(name, 'messages'), { ...headers, ...property }, bytes, contentType);
    report(options, sent, `Sent ${sent.id}`);
  });
}

function addProperty(text: string, properties: Query = {}): Query {
  const [, name, isTyped, value = ''] = /^(.+?)(:?)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || (isTyped && !/^(true|false|-?(0|[1-9]\d{0,14})(\.\d+)?)$/.test(value)))
    throw new InvalidArgumentError('It must be name=text, name:=true, or name:=12 with up to 15 digits.');
  return { ...properties, [`properties.${name}${isTyped}`]: value };
}

import { z } from 'zod';
import type { BridgeDefinition } from '../bridge/bridge-options.js';
import type { BeanDefinition } from '../container/bean-definition.js';
import type { BodyFormat } from '../core/body/body-format.js';
import { BYTES_TYPE, JSON_TYPE, TEXT_TYPE } from '../core/body/codec.js';
import { expectedKind } from '../core/body/schema-shape.js';
import type { DestinationDefinition } from '../core/destination.js';

export interface AsyncApiInfo {
  /** Default: `'beanpost app'`. */
  readonly title?: string | undefined;
  /** Default: `'1.0.0'`. */
  readonly version?: string | undefined;
}

/** What an app is made of. */
export interface Blueprint {
  readonly destinations: readonly DestinationDefinition[];
  readonly beans: readonly BeanDefinition[];
  readonly bridges: readonly BridgeDefinition[];
}

const CONTENT_TYPES = { json: JSON_TYPE, text: TEXT_TYPE, bytes: BYTES_TYPE };

/** The JSON Schema of a body as it travels. `path` is where it stands in its document. */
export function jsonSchemaOf({ settings: { schema } }: BodyFormat, path: string = '#'): object | undefined {
  if (!schema) return undefined;
  const { $schema: _, ...converted } = z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => {
      const { type } = zodSchema._zod.def;
      if (type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
      if (type === 'bigint') Object.assign(jsonSchema, { type: 'string', pattern: '^-?\\d+$' });
    },
  });
  const rebase = (key: string, value: unknown): unknown =>
    key === '$ref' && typeof value === 'string' ? path + value.slice(1) : value;
  return JSON.parse(JSON.stringify(converted, rebase));
}

/** Each destination is a channel. Beans and bridges receive; the app sends to what it lists, and bridges to their targets. */
export function toAsyncApi(
  { destinations, beans, bridges }: Blueprint,
  { title = 'beanpost app', version = '1.0.0' }: AsyncApiInfo,
): object {
  const all = [
    ...beans.map((bean) => bean.destination),
    ...destinations,
    ...bridges.flatMap(({ from, to }) => [from.destination, to.destination]),
  ];
  const byName = new Map<string, DestinationDefinition>();
  for (const each of all) if (!byName.get(each.name)?.body.settings.schema) byName.set(each.name, each);
  const [channels, operations, schemas] = [new Section(), new Section(), new Section()];
  const messageOf = (id: string, format: BodyFormat): object => {
    const { schema, codec } = format.settings;
    const kind = schema && expectedKind(schema);
    const key = schema && schemas.add(id, (key) => jsonSchemaOf(format, `#/components/schemas/${key}`));
    return {
      contentType: codec?.contentType ?? (kind && CONTENT_TYPES[kind]),
      payload: key && { $ref: `#/components/schemas/${key}` },
    };
  };
  const references = new Map<string, object>();
  for (const { name, kind, body, reply } of byName.values()) {
    // In an address, these characters have meanings of their own.
    const address = /[{}?#]/.test(name) ? null : name;
    const id = channels.add(name, (key) => ({
      address,
      title: name,
      summary: `A ${kind}.`,
      messages: { [key]: messageOf(key, body) },
    }));
    const replies =
      reply.settings.schema &&
      channels.add(`${name}.reply`, (key) => ({
        address: null,
        title: `Replies from ${name}`,
        messages: { [key]: messageOf(key, reply) },
      }));
    references.set(name, {
      channel: { $ref: `#/channels/${id}` },
      reply: replies && { channel: { $ref: `#/channels/${replies}` } },
    });
  }
  const operate = (id: string, action: 'send' | 'receive', { name }: DestinationDefinition): string =>
    operations.add(id, () => ({ action, ...references.get(name) }));
  for (const { name, destination } of beans) operate(name, 'receive', destination);
  for (const destination of destinations) operate(`send.${destination.name}`, 'send', destination);
  for (const { from, to } of bridges) {
    operate(`bridge.from.${from.destination.name}`, 'receive', from.destination);
    operate(`bridge.to.${to.destination.name}`, 'send', to.destination);
  }
  const document = {
    asyncapi: '3.0.0',
    info: { title, version },
    defaultContentType: JSON_TYPE,
    channels,
    operations,
    components: { schemas },
  };
  return JSON.parse(JSON.stringify(document));
}

/** A part of the document, whose keys need no escaping in a reference. */
class Section {
  private readonly entries = new Map<string, unknown>();

  /** Returns the key. */
  add(name: string, make: (key: string) => unknown): string {
    const plain = name.replace(/[^\w.-]/g, '_');
    let key = plain;
    for (let number = 2; this.entries.has(key) || key in Object.prototype; number++) key = `${plain}-${number}`;
    this.entries.set(key, make(key));
    return key;
  }

  toJSON(): object {
    return Object.fromEntries(this.entries);
  }
}

/** The part of JSON Schema that zod writes. */
export interface Schema {
  readonly type?: string | readonly string[];
  readonly const?: unknown;
  readonly default?: unknown;
  readonly enum?: readonly unknown[];
  readonly examples?: readonly unknown[];
  readonly anyOf?: readonly Schema[];
  readonly oneOf?: readonly Schema[];
  readonly allOf?: readonly Schema[];
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly items?: Schema | readonly Schema[];
  readonly minItems?: number;
  readonly format?: string;
  readonly pattern?: string;
  readonly minLength?: number;
  readonly maxLength?: number;
  readonly minimum?: number;
  readonly maximum?: number;
  readonly exclusiveMinimum?: number;
  readonly exclusiveMaximum?: number;
}

/** A body to start from, which most schemas accept. A reference is not followed, since it may never end. */
export function sampleOf(schema: Schema): unknown {
  const given = [schema.const, schema.examples?.[0], schema.default, schema.enum?.[0]].find(
    (each) => each !== undefined,
  );
  if (given !== undefined) return given;
  const choice = (schema.anyOf ?? schema.oneOf)?.[0];
  if (choice) return sampleOf(choice);
  if (schema.allOf) return merged(schema.allOf.map(sampleOf));
  switch ([schema.type].flat()[0]) {
    case 'object':
      return Object.fromEntries(Object.entries(schema.properties ?? {}).map(([name, each]) => [name, sampleOf(each)]));
    case 'array':
      return listOf(schema);
    case 'string':
      return textOf(schema);
    case 'integer':
    case 'number':
      return numberOf(schema);
    case 'boolean':
      return false;
    default:
      return null;
  }
}

function merged(parts: readonly unknown[]): unknown {
  return parts.every((part) => typeof part === 'object') ? Object.assign({}, ...parts) : parts[0];
}

function listOf({ items = {}, minItems = 1 }: Schema): unknown[] {
  if (Array.isArray(items)) return items.map(sampleOf);
  const item = sampleOf(items as Schema);
  return item === null ? [] : Array.from({ length: Math.min(Math.max(minItems, 1), 10) }, () => item);
}

function textOf({ format = '', pattern, minLength = 0, maxLength }: Schema): string {
  const now = new Date().toISOString();
  const byFormat: Record<string, string> = {
    'date-time': now,
    date: now.slice(0, 10),
    email: 'test@example.com',
    uri: 'https://example.com/',
    uuid: '00000000-0000-4000-8000-000000000000',
  };
  const plain = pattern?.includes('\\d') ? '1' : 'test';
  return byFormat[format] ?? plain.padEnd(Math.min(minLength, 100), plain).slice(0, maxLength);
}

function numberOf({ minimum, maximum, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity }: Schema): number {
  const least = Math.max(1, minimum ?? exclusiveMinimum + 1);
  const value = Math.min(least, maximum ?? exclusiveMaximum - 1);
  return value > exclusiveMinimum ? value : (exclusiveMinimum + (maximum ?? exclusiveMaximum)) / 2;
}

import type { SortKey } from '../../core/destination-spec.js';
import type { Entry } from './entry.js';
import type { Row } from './store.js';

/** The order in which a queue delivers its ready messages. */
export interface Order {
  readonly compare: (a: Entry, b: Entry) => number;
  /** Absent where the index alone decides the order, so that no message need be read for it. */
  readonly valuesOf: ((row: Row) => unknown[]) | undefined;
}

const BY_PRIORITY: Order = { compare: (a, b) => b.priority - a.priority || a.seq - b.seq, valuesOf: undefined };

export function orderOf(keys: readonly SortKey[] | undefined): Order {
  if (!keys) return BY_PRIORITY;
  const signs = keys.map((key) => (key.order === 'desc' ? -1 : 1));
  const headers = keys.map((key) => ('header' in key ? key.header : undefined));
  if (headers.every((header) => header === 'priority' || header === 'arrival')) {
    const [byPriority = 0, byArrival = 1] = ['priority', 'arrival'].map(
      (header) => signs[headers.indexOf(header as 'arrival')],
    );
    const weight = headers[0] === 'priority' ? byPriority : 0; // No two arrive together, so a later key never counts.
    return {
      compare: (a, b) => (a.priority - b.priority) * weight || (a.seq - b.seq) * byArrival,
      valuesOf: undefined,
    };
  }
  return {
    valuesOf: (row) => keys.map((key) => sortValue(key, row)),
    compare(a, b) {
      for (let index = 0; index < signs.length; index++) {
        const result = compareValues(
          a.traits?.sortValues?.[index],
          b.traits?.sortValues?.[index],
          signs[index] as number,
        );
        if (result !== 0) return result;
      }
      return a.seq - b.seq;
    },
  };
}

function sortValue(key: SortKey, { seq, envelope }: Row): unknown {
  if ('header' in key && key.header) return key.header === 'arrival' ? seq : envelope[key.header];
  const { property } = key as { property: string };
  return envelope.properties && Object.hasOwn(envelope.properties, property)
    ? envelope.properties[property]
    : undefined;
}

/** A missing value comes last in either direction. Values of different types are grouped by type. */
function compareValues(a: unknown, b: unknown, sign: number): number {
  if (a === b) return 0;
  if (a === undefined || b === undefined) return a === undefined ? 1 : -1;
  const less = typeof a === typeof b ? (a as number) < (b as number) : typeof a < typeof b;
  return less ? -sign : sign;
}

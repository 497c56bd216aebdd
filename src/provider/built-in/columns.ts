import { JSON_TYPE } from '../../core/body/codec.js';
import { createEnvelope, type Envelope, type Payload } from '../../core/message.js';
import type { HeldPart, Row, RowSummary, Rows } from './store.js';

/** Rows as one flat list of column values, which is several times cheaper than objects to copy to a thread. */
export type Cells = (string | number | Uint8Array | null)[];

export const INDEXED_COLUMNS: readonly string[] = ['seq', 'queue', 'priority', 'due', 'expiration', 'unit'];

export const WRITTEN_COLUMNS: readonly string[] = [
  ...INDEXED_COLUMNS,
  'attempts',
  'deliveries',
  'id',
  'timestamp',
  'headers',
  'body',
];
/** Those written, and then whether the row is claimed. */
const READ_WIDTH = WRITTEN_COLUMNS.length + 1;
/** Those indexed, and then whether the row is claimed, its body's size, and the JSON of its header `held`. */
const SUMMARY_WIDTH = INDEXED_COLUMNS.length + 3;

export function appendRow(cells: Cells, row: Row): void {
  const { envelope } = row;
  cells.push(
    row.seq,
    row.queue,
    envelope.priority,
    row.due ?? null,
    envelope.expiration ?? null,
    envelope.unitOfOrder ?? null,
    row.attempts,
    row.deliveries,
    envelope.id,
    envelope.timestamp,
    otherHeaders(row),
    envelope.payload,
  );
}

/** The headers that have no column, as JSON; `null` for a JSON message that has none of them. */
function otherHeaders({ envelope, held }: Row): string | null {
  const { contentType, compression, properties, type, correlationId, replyTo, unitOfWork, persistent } = envelope;
  const { replayCount, firstError, failure, via, replyPath } = envelope;
  const some = properties ?? type ?? correlationId ?? replyTo ?? unitOfWork ?? compression;
  const none = (some ?? firstError ?? failure ?? via ?? replyPath) === undefined;
  if (none && replayCount === 0 && persistent && contentType === JSON_TYPE) return null;
  return JSON.stringify({
    contentType,
    compression,
    properties,
    type,
    correlationId,
    replyTo,
    unitOfWork,
    held,
    persistent: persistent && undefined,
    replayCount: replayCount || undefined,
    firstError,
    failure,
    via,
    replyPath,
  });
}

/** This and `ReadSummary` are classes for the same reason as an envelope is. */
class ReadRow implements Row {
  readonly seq: number;
  readonly queue: string;
  readonly envelope: Envelope;
  readonly due: number | undefined;
  readonly attempts: number;
  readonly deliveries: number;
  readonly claimed: boolean;
  readonly held: HeldPart | undefined;

  constructor(cells: Cells, at: number) {
    const json = cells[at + 10] as string | null;
    const headers: { -readonly [K in keyof Envelope]?: Envelope[K] } & { held?: HeldPart } = json
      ? JSON.parse(json)
      : { contentType: JSON_TYPE };
    headers.priority = cells[at + 2] as number;
    headers.expiration = (cells[at + 4] as number | null) ?? undefined;
    headers.unitOfOrder = (cells[at + 5] as string | null) ?? undefined;
    const body = {
      payload: cells[at + 11] as Payload,
      contentType: headers.contentType,
      compression: headers.compression,
    };
    this.seq = cells[at] as number;
    this.queue = cells[at + 1] as string;
    this.envelope = createEnvelope(cells[at + 8] as string, cells[at + 9] as number, body, headers);
    this.due = (cells[at + 3] as number | null) ?? undefined;
    this.attempts = cells[at + 6] as number;
    this.deliveries = cells[at + 7] as number;
    this.claimed = cells[at + 12] === 1;
    this.held = headers.held;
  }
}

export function toRows(cells: Cells): Rows {
  const rows = new Map<number, Row>();
  for (let at = 0; at < cells.length; at += READ_WIDTH) rows.set(cells[at] as number, new ReadRow(cells, at));
  return rows;
}

class ReadSummary implements RowSummary {
  readonly seq: RowSummary['seq'];
  readonly queue: RowSummary['queue'];
  readonly priority: RowSummary['priority'];
  readonly size: RowSummary['size'];
  readonly due: RowSummary['due'];
  readonly expiration: RowSummary['expiration'];
  readonly unit: RowSummary['unit'];
  readonly claimed: RowSummary['claimed'];
  readonly held: RowSummary['held'];

  constructor(cells: Cells, at: number) {
    this.seq = cells[at] as number;
    this.queue = cells[at + 1] as string;
    this.priority = cells[at + 2] as number;
    this.size = cells[at + 7] as number;
    this.due = (cells[at + 3] as number | null) ?? undefined;
    this.expiration = (cells[at + 4] as number | null) ?? undefined;
    this.unit = (cells[at + 5] as string | null) ?? undefined;
    this.claimed = cells[at + 6] === 1;
    this.held = cells[at + 8] === null ? undefined : JSON.parse(cells[at + 8] as string);
  }
}

export function toSummaries(cells: Cells): RowSummary[] {
  const summaries: RowSummary[] = [];
  for (let at = 0; at < cells.length; at += SUMMARY_WIDTH) summaries.push(new ReadSummary(cells, at));
  return summaries;
}

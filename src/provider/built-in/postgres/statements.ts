import type { Spec } from '../../../core/destination-spec.js';
import type { StoredDecision } from '../../provider.js';
import { appendRow, type Cells, INDEXED_COLUMNS, toRows, toSummaries, WRITTEN_COLUMNS } from '../columns.js';
import type { Batch, PutOnce, Row, RowSummary, Rows, StoredLogbook, Written } from '../store.js';
import type { Answer, Statement } from './pipeline.js';
import { type ArrayType, binaryArray, originalText } from './values.js';

const TEXT_COLUMNS = ['queue', 'unit', 'id', 'headers'];
const TYPES = WRITTEN_COLUMNS.map(
  (column): ArrayType => (column === 'body' ? 'bytea' : TEXT_COLUMNS.includes(column) ? 'text' : 'float8'),
);

// "IS TRUE" hides a condition from the planner, which would choose a join or an index that suits only a small table.
function textsFor(schema: string) {
  const among = 'seq = ANY ($1::bigint[])';
  const isClaimed = `(SELECT count(*) FROM ${schema}.claims c WHERE c.seq = m.seq)`;
  const arrays = TYPES.map((type, index) => `unnest($${index + 1}::${type}[])`);
  const [keyOfRow, keys, untils, write, now] = [1, 2, 3, 4, 5].map((offset) => `$${TYPES.length + offset}`);
  const insert = `INSERT INTO ${schema}.messages (${WRITTEN_COLUMNS})`;
  const replaced = WRITTEN_COLUMNS.slice(1).map((column) => `${column} = excluded.${column}`);
  // In hex, the largest body would not fit in a string.
  const read = WRITTEN_COLUMNS.map((column) => (column === 'body' ? `encode(body, 'base64')` : column));
  return {
    destinations: `SELECT spec FROM ${schema}.destinations`,
    size: `SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r'
      AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = '${schema}.store'::regclass)`,
    decisions: `SELECT id, resources FROM ${schema}.decisions`,
    logbooks: `SELECT client, book FROM ${schema}.logbooks`,
    // The server's own JSON functions refuse some of the text that headers can hold.
    scan: `SELECT ${INDEXED_COLUMNS}, ${isClaimed}, octet_length(body),
      CASE WHEN due IS NOT NULL AND headers LIKE '%"held":%' THEN headers END
      FROM ${schema}.messages m WHERE seq > $1 ORDER BY seq LIMIT $2`,
    read: `SELECT ${read}, ${isClaimed} FROM ${schema}.messages m WHERE ${among}`,
    readClaimed: `SELECT ${read}, 1 FROM ${schema}.messages WHERE ${among}`,
    // In another's epoch it writes a NULL, which the table refuses.
    count: `UPDATE ${schema}.store SET writes = CASE WHEN epoch = $2 THEN $1::bigint END`,
    save: `INSERT INTO ${schema}.destinations SELECT unnest($1::text[]), unnest($2::text[])
      ON CONFLICT (name) DO UPDATE SET spec = excluded.spec`,
    drop: `DELETE FROM ${schema}.destinations WHERE name = ANY ($1::text[])`,
    put: `${insert} SELECT ${arrays} ON CONFLICT (seq) DO UPDATE SET ${replaced}`,
    putOnce: `WITH fresh AS (
        INSERT INTO ${schema}.sent_ids AS known SELECT unnest(${keys}::text[]), unnest(${untils}::float8[]), ${write}::bigint
        ON CONFLICT (key) DO UPDATE SET until = excluded.until, write = excluded.write WHERE known.until <= ${now}
        RETURNING key)
      ${insert} SELECT ${WRITTEN_COLUMNS} FROM (SELECT ${arrays}, unnest(${keyOfRow}::text[])) AS given (${WRITTEN_COLUMNS}, key)
      WHERE (key IN (SELECT key FROM fresh)) IS TRUE`,
    remembered: `SELECT key FROM ${schema}.sent_ids WHERE key = ANY ($1::text[]) AND (until > $2) IS TRUE`,
    addedKeys: `SELECT key FROM ${schema}.sent_ids WHERE key = ANY ($1::text[]) AND write = $2`,
    forgetKeys: `DELETE FROM ${schema}.sent_ids
      WHERE key = ANY (ARRAY (SELECT key FROM ${schema}.sent_ids WHERE until <= $1 ORDER BY until LIMIT $2))`,
    claim: `INSERT INTO ${schema}.claims SELECT seq FROM ${schema}.messages WHERE ${among} ON CONFLICT DO NOTHING`,
    claimKnown: `INSERT INTO ${schema}.claims SELECT unnest($1::bigint[]) ON CONFLICT DO NOTHING`,
    unclaim: `DELETE FROM ${schema}.claims WHERE ${among}`,
    remove: `DELETE FROM ${schema}.messages WHERE ${among}`,
    decide: `INSERT INTO ${schema}.decisions SELECT unnest($1::text[]), unnest($2::text[]) ON CONFLICT DO NOTHING`,
    forget: `DELETE FROM ${schema}.decisions WHERE id = ANY ($1::text[])`,
    saveLogbooks: `INSERT INTO ${schema}.logbooks SELECT unnest($1::text[]), unnest($2::text[])
      ON CONFLICT (client) DO UPDATE SET book = excluded.book`,
    dropLogbooks: `DELETE FROM ${schema}.logbooks WHERE client = ANY ($1::text[])`,
  };
}

/** One write. `results` change nothing, so they can be asked again if the answer is lost. */
export interface Write {
  readonly before: Statement[];
  readonly results: Statement[];
  readonly after: Statement[];
}

/** The store's SQL for one schema. */
export class Statements {
  private readonly texts: ReturnType<typeof textsFor>;

  constructor(schema: string) {
    this.texts = textsFor(`"${schema}"`);
  }

  destinations(): Statement {
    return { text: this.texts.destinations };
  }

  size(): Statement {
    return { text: this.texts.size };
  }

  decisions(): Statement {
    return { text: this.texts.decisions };
  }

  logbooks(): Statement {
    return { text: this.texts.logbooks };
  }

  scan(after: number, limit: number): Statement {
    return { text: this.texts.scan, values: [`${after}`, `${limit}`] };
  }

  read(seqs: readonly number[]): Statement {
    return { text: this.texts.read, values: [`{${seqs}}`] };
  }

  remembered(keys: readonly string[], now: number): Statement {
    return { text: this.texts.remembered, values: [binaryArray('text', [...keys]), `${now}`] };
  }

  write(batch: Batch, number: number, epoch: string): Write {
    const { texts } = this;
    const { destinations, decide, now } = batch;
    const rows = [...new Map(batch.put.map((row) => [row.seq, row])).values()];
    const once = firstOfEachKey(batch.putOnce);
    const onceRows = once.flatMap((put) => put.rows);
    const keys = once.map(({ key }) => key);
    const claimedOf = (all: readonly Row[]): number[] => all.filter((row) => row.claimed).map((row) => row.seq);
    const unclaim = [...batch.unclaim, ...rows.filter((row) => !row.claimed).map((row) => row.seq)];
    const clients = [...batch.logbooks.keys()];
    const saved = clients.filter((client) => batch.logbooks.get(client));
    return {
      before: [
        { text: texts.count, values: [`${number}`, epoch] },
        ...withTexts(
          texts.save,
          destinations.map((spec) => spec.name),
          destinations.map((spec) => JSON.stringify(spec)),
        ),
        ...withTexts(texts.drop, batch.dropped),
        ...unlessEmpty(rows, texts.put, () => columnsOf(rows)),
        // A few keys whose time is up, for each one that is added.
        ...unlessEmpty(once, texts.forgetKeys, () => [`${now}`, `${once.length * 2}`]),
        ...unlessEmpty(once, texts.putOnce, () => {
          const keyOfRow = once.flatMap((put) => put.rows.map(() => put.key));
          const untils = once.map((put) => put.until);
          const arrays = [binaryArray('text', keyOfRow), binaryArray('text', keys), binaryArray('float8', untils)];
          return [...columnsOf(onceRows), ...arrays, `${number}`, `${now}`];
        }),
        ...withSeqs(texts.claimKnown, claimedOf(rows)),
        ...withSeqs(texts.claim, claimedOf(onceRows)),
        ...withSeqs(texts.unclaim, unclaim),
        ...withSeqs(texts.claim, batch.claim),
      ],
      results: [
        ...unlessEmpty(once, texts.addedKeys, () => [binaryArray('text', keys), `${number}`]),
        ...withSeqs(texts.readClaimed, batch.claim),
      ],
      after: [
        ...withSeqs(texts.remove, batch.remove),
        ...withSeqs(texts.unclaim, batch.remove),
        ...withTexts(
          texts.decide,
          decide.map(({ id }) => id),
          decide.map(({ resources }) => JSON.stringify(resources)),
        ),
        ...withTexts(texts.forget, batch.forget),
        ...withTexts(
          texts.saveLogbooks,
          saved,
          saved.map((client) => JSON.stringify(batch.logbooks.get(client))),
        ),
        ...withTexts(
          texts.dropLogbooks,
          clients.filter((client) => !batch.logbooks.get(client)),
        ),
      ],
    };
  }
}

/** From the answers to a write's `results`. */
export function writtenOf({ putOnce, claim }: Batch, answers: readonly Answer[]): Written {
  const fresh = new Set(putOnce.length > 0 ? keysOf(answers[0] as Answer) : []);
  return {
    duplicates: putOnce.map(({ key }) => !fresh.delete(key)),
    claimed: rowsOf(claim.length > 0 ? (answers.at(-1) as Answer) : []),
  };
}

export function keysOf(answer: Answer): string[] {
  return answer.map(([key]) => originalText(key as string));
}

export function specsOf(answer: Answer): Spec[] {
  return answer.map(([spec]) => JSON.parse(spec as string));
}

export function decisionsOf(answer: Answer): StoredDecision[] {
  return answer.map(([id, names]) => ({ id: originalText(id as string), resources: JSON.parse(names as string) }));
}

export function logbooksOf(answer: Answer): Map<string, StoredLogbook> {
  return new Map(answer.map(([client, book]) => [originalText(client as string), JSON.parse(book as string)]));
}

export function rowsOf(answer: Answer): Rows {
  const cells: Cells = [];
  for (const row of answer) row.forEach((cell, index) => void cells.push(cellOf(cell, TYPES[index])));
  return toRows(cells);
}

export function summariesOf(answer: Answer): RowSummary[] {
  const cells: Cells = [];
  for (const row of answer) {
    const headers = row.pop();
    const held: unknown = headers ? JSON.parse(headers).held : undefined;
    row.forEach(
      (cell, index) => void cells.push(cellOf(cell, index < INDEXED_COLUMNS.length ? TYPES[index] : 'float8')),
    );
    cells.push(held ? JSON.stringify(held) : null);
  }
  return toSummaries(cells);
}

function cellOf(cell: string | null, type: ArrayType = 'float8'): Cells[number] {
  if (cell === null) return null;
  if (type === 'float8') return Number(cell);
  return type === 'text' ? originalText(cell) : Buffer.from(cell, 'base64');
}

function columnsOf(rows: readonly Row[]): Buffer[] {
  const cells: Cells = [];
  for (const row of rows) appendRow(cells, row);
  return TYPES.map((type, column) => {
    const items = rows.map((_, index) => cells[index * TYPES.length + column] ?? null);
    return binaryArray(type, items);
  });
}

function firstOfEachKey(puts: readonly PutOnce[]): PutOnce[] {
  const keys = new Set<string>();
  return puts.filter(({ key }) => !keys.has(key) && keys.add(key));
}

function withSeqs(text: string, seqs: readonly number[]): Statement[] {
  return unlessEmpty(seqs, text, () => [`{${seqs}}`]);
}

function withTexts(text: string, first: string[], ...others: string[][]): Statement[] {
  return unlessEmpty(first, text, () => [first, ...others].map((items) => binaryArray('text', items)));
}

function unlessEmpty(items: readonly unknown[], text: string, values: () => (string | Buffer)[]): Statement[] {
  return items.length > 0 ? [{ text, values: values() }] : [];
}

import { bytesLiteral } from '../../../core/sql.js';
import { appendRow, type Cells, INDEXED_COLUMNS, WRITTEN_COLUMNS } from '../columns.js';
import type { Batch, PutOnce, Row } from '../store.js';

const NUMBERS = new Set(['seq', 'priority', 'due', 'expiration', 'attempts', 'deliveries', 'timestamp']);
const BODY = WRITTEN_COLUMNS.indexOf('body');
const CHANGING_COLUMNS = ['due', 'attempts', 'deliveries', 'headers'];

/** The store's SQL for one schema. */
export class Statements {
  private readonly schema: string;
  private readonly isClaimed: string;

  constructor(schema: string) {
    this.schema = `"${schema}"`;
    this.isClaimed = `(SELECT count(*) FROM ${this.schema}.claims c WHERE c.seq = m.seq)`;
  }

  destinations(): string {
    return `SELECT spec FROM ${this.schema}.destinations`;
  }

  decisions(): string {
    return `SELECT id, resources FROM ${this.schema}.decisions`;
  }

  scan(after: number, limit: number): string {
    const headers = `CASE WHEN due IS NOT NULL AND headers LIKE '%"held":%' THEN headers END`;
    return `SELECT ${INDEXED_COLUMNS}, ${this.isClaimed}, octet_length(body), ${headers}
      FROM ${this.schema}.messages m WHERE seq > ${after} ORDER BY seq LIMIT ${limit}`;
  }

  read(seqs: readonly number[]): string {
    return `SELECT ${WRITTEN_COLUMNS.slice(0, BODY)}, encode(body, 'hex'), ${this.isClaimed} FROM ${this.schema}.messages m WHERE ${among(seqs)}`;
  }

  remembered(keys: readonly string[], now: number): string {
    if (keys.length === 0) return NO_ROWS;
    return `SELECT key FROM ${this.schema}.sent_ids WHERE key IN (${keys.map(quote)}) AND until > ${Math.floor(now)}`;
  }

  /** What a write answers: the keys that it has remembered, and the rows that it has claimed. */
  results({ putOnce, claim }: Batch, write: number): string {
    const keys = putOnce.map(({ key }) => quote(key));
    const remembered = `SELECT key FROM ${this.schema}.sent_ids WHERE key IN (${keys}) AND write = ${write}`;
    return `${keys.length > 0 ? remembered : NO_ROWS}; ${claim.length > 0 ? this.read(claim) : NO_ROWS}`;
  }

  /** The statements of a write, which `results` goes between. */
  write(batch: Batch, write: number): [before: string[], after: string[]] {
    const { schema } = this;
    const once = firstOfEachKey(batch.putOnce);
    const rows = [...new Map(batch.put.map((row) => [row.seq, row])).values()];
    const unclaim = [...batch.unclaim, ...rows.filter((row) => !row.claimed).map((row) => row.seq)];
    const claimed = [...rows, ...once.flatMap((put) => put.rows)].filter((row) => row.claimed).map((row) => row.seq);
    const before = [
      `UPDATE ${schema}.store SET writes = ${write}`,
      ...unlessEmpty(batch.destinations, (specs) => {
        const values = specs.map((spec) => `(${quote(spec.name)},${quote(JSON.stringify(spec))})`);
        return `INSERT INTO ${schema}.destinations VALUES ${values} ON CONFLICT (name) DO UPDATE SET spec = excluded.spec`;
      }),
      ...unlessEmpty(
        batch.dropped,
        (names) => `DELETE FROM ${schema}.destinations WHERE name IN (${names.map(quote)})`,
      ),
      ...unlessEmpty(rows, () => this.put(rows)),
      ...unlessEmpty(once, () => this.putOnce(once, batch.now, write)),
      ...unlessEmpty(claimed, () => this.claim(claimed)),
      ...unlessEmpty(unclaim, () => `DELETE FROM ${schema}.claims WHERE ${among(unclaim)}`),
      ...unlessEmpty(batch.claim, (seqs) => this.claim(seqs)),
    ];
    const after = [
      ...this.forgetKeys(batch),
      ...unlessEmpty(batch.remove, (seqs) => `DELETE FROM ${schema}.messages WHERE ${among(seqs)}`),
      ...unlessEmpty(batch.remove, (seqs) => `DELETE FROM ${schema}.claims WHERE ${among(seqs)}`),
      ...unlessEmpty(batch.decide, (decisions) => {
        const values = decisions.map(({ id, resources }) => `(${quote(id)},${quote(JSON.stringify(resources))})`);
        return `INSERT INTO ${schema}.decisions VALUES ${values} ON CONFLICT DO NOTHING`;
      }),
      ...unlessEmpty(batch.forget, (ids) => `DELETE FROM ${schema}.decisions WHERE id IN (${ids.map(quote)})`),
    ];
    return [before, after];
  }

  private put(rows: readonly Row[]): string {
    const changes = CHANGING_COLUMNS.map((column) => `${column} = excluded.${column}`);
    return `INSERT INTO ${this.schema}.messages (${WRITTEN_COLUMNS}) VALUES ${rows.map((row) => `(${valuesOf(row)})`)}
      ON CONFLICT (seq) DO UPDATE SET ${changes}`;
  }

  private putOnce(puts: readonly PutOnce[], now: number, write: number): string {
    const table = `${this.schema}.sent_ids`;
    const remember = `INSERT INTO ${table} AS old VALUES ${puts.map(({ key, until }) => `(${quote(key)},${Math.ceil(until)},${write})`)}
      ON CONFLICT (key) DO UPDATE SET until = excluded.until, write = excluded.write WHERE old.until <= ${Math.floor(now)}`;
    const values = puts.flatMap(({ key, rows }) => rows.map((row) => `(${quote(key)},${valuesOf(row)})`));
    const typed = WRITTEN_COLUMNS.map((column) => (NUMBERS.has(column) ? `${column}::bigint` : column));
    const put = `WITH fresh AS (${remember} RETURNING key) INSERT INTO ${this.schema}.messages (${WRITTEN_COLUMNS})
      SELECT ${typed} FROM (VALUES ${values}) AS given (key, ${WRITTEN_COLUMNS}) WHERE key IN (SELECT key FROM fresh)`;
    return values.length > 0 ? put : remember;
  }

  /** A few keys whose time is up, for each one that is added. */
  private forgetKeys({ putOnce, now }: Batch): string[] {
    const table = `${this.schema}.sent_ids`;
    const old = `SELECT key FROM ${table} WHERE until <= ${Math.floor(now)} ORDER BY until LIMIT ${putOnce.length * 2}`;
    return unlessEmpty(putOnce, () => `DELETE FROM ${table} WHERE key = ANY (ARRAY (${old}))`);
  }

  private claim(seqs: readonly number[]): string {
    return `INSERT INTO ${this.schema}.claims SELECT seq FROM ${this.schema}.messages WHERE ${among(seqs)} ON CONFLICT DO NOTHING`;
  }
}

const NO_ROWS = 'SELECT WHERE false';

export function firstOfEachKey(puts: readonly PutOnce[]): PutOnce[] {
  const keys = new Set<string>();
  return puts.filter(({ key }) => !keys.has(key) && keys.add(key));
}

/** The cells of rows that `read` gave. */
export function readCells(rows: readonly (string | null)[][]): Cells {
  return rows.flatMap((row) =>
    row.map((cell, index) =>
      index === BODY ? Buffer.from(cell as string, 'hex') : typedCell(WRITTEN_COLUMNS[index], cell),
    ),
  );
}

/** The cells of rows that `scan` gave. */
export function summaryCells(rows: readonly (string | null)[][]): Cells {
  return rows.flatMap((row) => {
    const headers = row.at(-1);
    const held: unknown = headers ? JSON.parse(headers).held : undefined;
    return [
      ...row.slice(0, -1).map((cell, index) => typedCell(INDEXED_COLUMNS[index], cell)),
      held ? JSON.stringify(held) : null,
    ];
  });
}

/** The cells that have no column's name are counts. */
function typedCell(column: string | undefined, cell: string | null): string | number | null {
  return cell !== null && (column === undefined || NUMBERS.has(column)) ? Number(cell) : cell;
}

function valuesOf(row: Row): string {
  const cells: Cells = [];
  appendRow(cells, row);
  return cells
    .map((cell, index) => {
      if (index === BODY) return bytesLiteral(cell as string | Uint8Array);
      return typeof cell === 'string' ? quote(cell) : (cell ?? 'NULL');
    })
    .join();
}

/** Safe since the session has `standard_conforming_strings`, and no text here has a NUL. */
function quote(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

function among(seqs: readonly number[]): string {
  return `seq = ANY ('{${seqs}}'::bigint[])`;
}

function unlessEmpty<T>(items: readonly T[], statement: (items: readonly T[]) => string): string[] {
  return items.length > 0 ? [statement(items)] : [];
}

import type { Submittable, Connection as Wire } from 'pg';

export interface Statement {
  /** It is prepared once for each session, so it must not vary with the data. */
  readonly text: string;
  /** A buffer is in PostgreSQL's binary form. */
  readonly values?: (string | Buffer)[];
}

/** A statement's rows, as text, whatever type parsers the application has set. */
export type Answer = (string | null)[][];

/** The statements that one session has prepared. */
export type Prepared = Map<string, { readonly name: string; isKnown: boolean }>;

/** Statements sent together, as one transaction and one round trip. `pg` calls the handlers, as it does a cursor's. */
export class Pipeline implements Submittable {
  private readonly answers: Answer[] = [];
  private rows: Answer = [];

  constructor(
    private readonly statements: readonly Statement[],
    private readonly prepared: Prepared,
    private readonly resolve: (answers: Answer[]) => void,
    readonly handleError: (error: Error) => void,
  ) {}

  submit(wire: Wire): void {
    wire.stream.cork();
    for (const { text, values = [] } of this.statements) {
      wire.bind({ statement: this.prepare(wire, text), values }, true);
      wire.execute(null, true);
    }
    wire.sync();
    wire.stream.uncork();
  }

  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    this.rows.push(fields);
  }

  handleCommandComplete(): void {
    this.answers.push(this.rows);
    this.rows = [];
  }

  /** Not called after an error. */
  handleReadyForQuery(): void {
    for (const { text } of this.statements) this.entryOf(text).isKnown = true;
    this.resolve(this.answers);
  }

  private prepare(wire: Wire, text: string): string {
    const { name, isKnown } = this.entryOf(text);
    if (isKnown) return name;
    wire.close({ type: 'S', name }, true); // A pipeline that failed may have got this far.
    wire.parse({ name, text, types: [] }, true);
    return name;
  }

  private entryOf(text: string): { readonly name: string; isKnown: boolean } {
    const entry = this.prepared.get(text) ?? { name: `beanpost_${this.prepared.size}`, isKnown: false };
    this.prepared.set(text, entry);
    return entry;
  }
}

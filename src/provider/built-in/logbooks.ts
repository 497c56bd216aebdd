import type { Clock } from '../../core/clock.js';
import { BeanpostError, handled } from '../../core/errors.js';
import type { Logbook, Logbooks, Outgoing, Settlement } from '../provider.js';
import type { Journal } from './journal.js';
import type { Batch, Store } from './store.js';

/** Far longer than a client waits to learn what became of a commit. */
const KEPT_FOR = 24 * 60 * 60 * 1000;
const MOST_CLIENTS = 100_000;
/** Each refused commit ends a run, and a client that never lets us forget must not make every write larger. */
const MOST_RUNS = 4096;

type CommitWith = (
  sends: readonly Outgoing[],
  settlements: readonly Settlement[],
  deadline: number | undefined,
  entry: LogEntry,
) => Promise<void>;

interface Book {
  readonly client: string;
  used: number;
  runs: number[];
  /** Raised each time the book is opened. */
  turn: number;
  /** Its client is connected, however long it has been idle. */
  isOpen: boolean;
}

/** One commit's line in its client's logbook. */
export class LogEntry {
  constructor(
    private readonly book: Book,
    private readonly turn: number,
    private readonly number: number,
  ) {}

  /** A commit that was waiting for room when its client came back has been reported as not made. */
  assertCurrent(): void {
    if (this.turn !== this.book.turn) throw new BeanpostError('NOT_SENT', 'Not sent: its connection has ended.');
  }

  writeTo({ logbooks, now }: Batch): void {
    const { book } = this;
    let stored = logbooks.get(book.client);
    if (!stored) {
      book.used = now;
      stored = { used: now, runs: [...book.runs] };
      logbooks.set(book.client, stored);
    }
    addTo(stored.runs, this.number);
  }

  written(): void {
    addTo(this.book.runs, this.number);
  }
}

/** The logbooks of all clients. They are read from the store when the first client comes. */
export class LogbookShelf implements Pick<Logbooks, 'open'> {
  private reading: Promise<Map<string, Book>> | undefined;

  constructor(
    private readonly store: Store,
    private readonly journal: Journal,
    private readonly clock: Clock,
    private readonly commit: CommitWith,
  ) {}

  async open(client: string): Promise<Logbook> {
    this.reading ??= this.read();
    const books = await this.reading;
    const book = books.get(client) ?? { client, used: 0, runs: [], turn: 0, isOpen: false };
    const turn = ++book.turn;
    const markAs = (isOpen: boolean): void => {
      book.isOpen = isOpen;
      book.used = this.clock.now();
      books.delete(client);
      books.set(client, book);
    };
    markAs(true);
    this.dropUnused(books);
    await this.journal.flushed();
    return {
      runs: [...book.runs],
      commit: (number, sends, settlements, deadline) =>
        this.commit(sends, settlements, deadline, new LogEntry(book, turn, number)),
      forgetBelow: (number) => {
        if (book.runs.length > 2) book.runs = book.runs.filter((_, at, runs) => (runs[at | 1] as number) >= number);
      },
      close: () => {
        if (book.turn === turn && books.get(client) === book) markAs(false);
      },
      discard: () => this.drop(books, [client]),
    };
  }

  private async read(): Promise<Map<string, Book>> {
    try {
      const stored = [...(await this.store.logbooks())].sort(([, a], [, b]) => a.used - b.used);
      return new Map(
        stored.map(([client, { used, runs }]) => [client, { client, used, runs: [...runs], turn: 0, isOpen: false }]),
      );
    } catch (error) {
      this.reading = undefined;
      throw error;
    }
  }

  /** The closed ones stand in the order of their closing. */
  private dropUnused(books: Map<string, Book>): void {
    const unused: string[] = [];
    for (const { client, used, isOpen } of books.values()) {
      if (isOpen) continue;
      const isOld = used < this.clock.now() - KEPT_FOR;
      if (!isOld && books.size - unused.length <= MOST_CLIENTS) break;
      unused.push(client);
    }
    if (unused.length > 0) this.drop(books, unused);
  }

  private drop(books: Map<string, Book>, clients: readonly string[]): void {
    for (const client of clients) books.delete(client);
    handled(this.journal.write((batch) => clients.forEach((client) => void batch.logbooks.set(client, undefined))));
  }
}

function addTo(runs: number[], number: number): void {
  if (runs.at(-1) === number - 1) runs[runs.length - 1] = number;
  else if (runs.push(number, number) > MOST_RUNS * 2) runs.splice(0, 2);
}

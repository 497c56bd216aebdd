import type { Spec } from '../../core/destination-spec.js';
import type { Envelope, UnitOfWork } from '../../core/message.js';
import type { Pause } from '../pauses.js';
import type { Environment, Storage, StoredDecision } from '../provider.js';

/** Holds the truth for the built-in broker. It has one caller, which never starts a write before the last one ends. */
export interface Store {
  readonly durable: boolean;
  /** Made when the store is, and kept with it. Known once it is open. */
  readonly identity: string;
  /** Takes sole ownership, and resolves to the destinations that were saved. */
  open(host: StoreHost): Promise<SavedSpec[]>;
  /** Up to `limit` rows with a `seq` above `after`, in order, without their bodies. */
  scan(after: number, limit: number): Promise<RowSummary[]>;
  /** Leaves out the rows that do not exist. */
  read(seqs: readonly number[]): Promise<Rows>;
  /** Those keys of earlier `putOnce`s that are still remembered at `now`. */
  remembered(keys: readonly string[], now: number): Promise<string[]>;
  /** Applies the whole batch durably, in the order of its fields, or none of it. */
  write(batch: Batch): Promise<Written>;
  decisions(): Promise<StoredDecision[]>;
  /** By client. */
  logbooks(): Promise<Map<string, StoredLogbook>>;
  storage?(): Promise<Storage>;
  /** As `ProviderAdmin.backup`. Writes go on meanwhile. */
  backup?(directory: string): Promise<void>;
  /** For a store on a server: why it cannot be reached now, if it cannot. Its calls wait meanwhile. */
  readonly problem?: string | undefined;
  /** From now on, a call that would wait for the server or for ownership rejects instead. */
  stopWaiting?(): void;
  /** As `Provider.dropConnection`. */
  dropConnection?(): void;
  close(): Promise<void>;
}

export type SavedSpec = Spec & { readonly paused?: readonly Pause[] | undefined };

/** Which of a remote client's commits have taken effect. A store keeps it as it is. */
export interface StoredLogbook {
  readonly used: number;
  readonly runs: number[];
}

export interface StoreHost extends Environment {
  /** The store can be reached again. */
  onBack(): void;
  /** Another process has taken the store over, so every call will reject. */
  onLost(): void;
}

/** The queue of a row that is stored only to spare memory, and is deleted at the next opening. */
export const PAGED = '';

/** A part that waits for the rest of its unit of work, until its row's `due`. */
export interface HeldPart extends UnitOfWork {
  readonly id: string;
  /** Roughly the bytes of its headers and properties, which gathering reads too. */
  readonly headerSize?: number | undefined;
}

/** One message in one queue or subscription. */
export interface Row {
  /** Its place in the order of arrival, across the whole broker. */
  readonly seq: number;
  readonly queue: string;
  readonly envelope: Envelope;
  readonly due: number | undefined;
  readonly attempts: number;
  /** Deliveries known to have ended. */
  readonly deliveries: number;
  /** Set before a consumer can get the message, so that after a crash these are the ones that may have been running. */
  readonly claimed: boolean;
  readonly held?: HeldPart | undefined;
}

/** By `seq`. */
export type Rows = ReadonlyMap<number, Row>;

/** What the index in memory needs of a row. */
export interface RowSummary {
  readonly seq: number;
  readonly queue: string;
  readonly priority: number;
  readonly size: number;
  readonly due: number | undefined;
  readonly expiration: number | undefined;
  readonly unit: string | undefined;
  readonly claimed: boolean;
  readonly held?: HeldPart | undefined;
}

/** Rows to write only if `key` is not remembered at the batch's `now`. The key is then remembered until `until`. */
export interface PutOnce {
  readonly key: string;
  readonly until: number;
  readonly rows: readonly Row[];
}

export class Batch {
  /** Saved by name. */
  readonly destinations: SavedSpec[] = [];
  /** The names of destinations to delete. */
  readonly dropped: string[] = [];
  /** Inserted, or replaced by `seq`. */
  readonly put: Row[] = [];
  readonly putOnce: PutOnce[] = [];
  readonly unclaim: number[] = [];
  readonly claim: number[] = [];
  readonly remove: number[] = [];
  readonly decide: StoredDecision[] = [];
  /** The ids of decisions to delete. */
  readonly forget: string[] = [];
  /** Saved by client; `undefined` deletes one. */
  readonly logbooks: Map<string, StoredLogbook | undefined> = new Map();

  /** Roughly the bytes that new messages take. A store that is short of space may refuse a batch that has any. */
  growth = 0;

  constructor(readonly now: number) {}

  get isEmpty(): boolean {
    const { destinations, dropped, put, putOnce, unclaim, claim, remove, decide, forget } = this;
    const lists = [destinations, dropped, put, putOnce, unclaim, claim, remove, decide, forget];
    return this.logbooks.size === 0 && lists.every((list) => list.length === 0);
  }
}

export interface Written {
  /** For each `putOnce`, whether it was left out. */
  readonly duplicates: readonly boolean[];
  /** The rows of `claim`. */
  readonly claimed: Rows;
}

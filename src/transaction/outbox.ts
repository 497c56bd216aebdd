import type { EncodedBody } from '../core/message.js';
import type { Environment } from '../provider/provider.js';

/** A send, as a row. */
export interface StoredSend {
  readonly destination: string;
  /** JSON. */
  readonly headers: string;
  readonly body: string | Uint8Array;
}

export interface OutboxRow extends StoredSend {
  readonly id: string;
}

export interface Verdicts {
  /** The ids of the rows that the broker has confirmed. */
  readonly sent: string[];
  /** The rows that can never be sent. They are kept, and passed over from now on. */
  readonly refused: { readonly id: string; readonly error: string }[];
}

/** `dropConnection` cuts the one that is to store the verdicts. */
export type SendRows = (rows: OutboxRow[], dropConnection?: () => void) => Promise<Verdicts>;

export interface OutboxCommit {
  /** By the broker that each is for. */
  readonly sends: readonly (StoredSend & { readonly broker: string })[];
  /** By inbox key, for answering a request that comes again. */
  readonly replies: ReadonlyMap<string, EncodedBody>;
}

export interface OutboxBranch {
  /** Rejects with `OUTCOME_UNKNOWN` if it may have committed. */
  commit(commit: OutboxCommit): Promise<void>;
  rollback(): Promise<void>;
  dropConnection?(): void;
}

/** A database whose own transaction also holds the inbox marks and the outgoing messages. */
export interface OutboxResource {
  readonly outbox: Outbox;
  /** It is somebody else's transaction, which commits later, unseen. */
  readonly isBorrowed: boolean;
  /** Marks the keys. If one is marked already, it resolves to `undefined`, and has begun nothing. */
  begin(keys: readonly string[], timeout: number): Promise<OutboxBranch | undefined>;
}

/** The two tables. */
export interface Outbox {
  /** How often to look for rows that another process has left, in milliseconds. */
  readonly pollInterval: number;
  /** Creates the tables, or checks them. */
  open(): Promise<void>;
  /** `undefined` if the key is not marked. */
  lookUp(key: string): Promise<{ readonly reply: EncodedBody | undefined } | undefined>;
  /**
   * Gives `send` the oldest rows for one broker, but none for the destinations in `skip`, and stores its verdicts. Only
   * one caller in all processes runs at a time. Resolves to whether more rows may be waiting.
   */
  drain(broker: string, skip: readonly string[], send: SendRows): Promise<boolean>;
  /** Deletes some of the inbox marks whose time is up. Resolves to whether more may be left. */
  sweep(): Promise<boolean>;
  /** How many rows have waited long for each broker. */
  stale(): Promise<Map<string, number>>;
  /** Calls `wake` when a borrowed transaction has committed. Returns a function that stops it. */
  watch(wake: () => void, environment: Environment): () => Promise<void>;
}

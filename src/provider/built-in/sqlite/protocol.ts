import type { Cells } from '../columns.js';

/** A `Batch`, as it crosses to the worker. */
export interface WireBatch {
  readonly now: number;
  readonly growth: number;
  /** Each as its name and its JSON. */
  readonly destinations: [string, string][];
  readonly dropped: readonly string[];
  readonly put: Cells;
  /** Each `putOnce` has a key, a time and a number of rows here, and those rows in `onceRows`. */
  readonly once: Cells;
  readonly onceRows: Cells;
  /** The rows above that are claimed. Those that are not are in `unclaim`. */
  readonly putClaimed: readonly number[];
  readonly unclaim: readonly number[];
  readonly claim: readonly number[];
  readonly remove: readonly number[];
  /** Each as its id and the JSON of its resources. */
  readonly decide: [string, string][];
  readonly forget: readonly string[];
  /** Each as its client and its JSON, which one to delete does not have. */
  readonly logbooks: [string, string | undefined][];
}

export interface WireWritten {
  readonly duplicates: boolean[];
  readonly claimed: Cells;
}

export interface Contents {
  readonly id: string;
  /** As JSON. */
  readonly destinations: string[];
}

/** What the worker does. It answers calls in the order they were made. */
export interface Calls {
  open(directory: string): Contents;
  scan(after: number, limit: number): Cells;
  read(seqs: readonly number[]): Cells;
  remembered(keys: readonly string[], now: number): string[];
  write(batch: WireBatch): WireWritten;
  decisions(): [string, string][];
  logbooks(): [string, string][];
  /** It goes on between calls. */
  beginBackup(file: string): void;
  /** Throws if it has failed. */
  isBackupDone(file: string): boolean;
  close(): void;
}

export type Call = { [Name in keyof Calls]: [Name, ...Parameters<Calls[Name]>] }[keyof Calls];

export interface Refusal {
  readonly code: string | undefined;
  readonly message: string;
}

export type Answer = [result: unknown, refusal?: Refusal];

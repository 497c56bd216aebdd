import type { Readable } from 'node:stream';

export interface Call {
  readonly method: string;
  /** Below the console's address, with its query. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Buffer | Readable | undefined;
  readonly signal: AbortSignal;
}

export interface Answer {
  readonly status: number;
  readonly type: string;
  /** Ends in a `BeanpostError` if it is cut short. */
  readonly body: AsyncIterable<Uint8Array>;
}

/** A way to an app's API, with a token for it. */
export interface Transport {
  /** For messages. */
  readonly name: string;
  send(call: Call): Promise<Answer>;
  close(): Promise<void>;
}

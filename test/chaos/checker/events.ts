/** What a set-up promises, where providers differ. */
export interface Traits {
  /** A receipt commits with its sends, and a repeated id is dropped. */
  readonly isAtomic: boolean;
  /** A handler can lose its broker to another process and not know it yet. */
  readonly canOverlap: boolean;
  readonly attempts: number;
  /** Before the first retry, in ms. */
  readonly retryDelay: number;
}

/** What the workload does with a message. */
export type Fate =
  'fine' | 'flaky' | 'declined' | 'doomed' | 'invalid' | 'perishable' | 'delayed' | 'unsendable' | 'poison';

export interface Failure {
  readonly reason: string;
  readonly origin: string;
  readonly attempts: number;
  readonly error: string;
}

/** A `work` names one call, or one run of a handler. A `key` names a message, and all that follows from it. */
interface Fields {
  setUp: { name: string; seed: number; traits: Traits };

  called: { work: string; kind: 'send' | 'transaction' | 'request' | 'start' | 'stop'; deadline?: number };
  resolved: { work: string; answer?: string };
  rejected: { work: string; name: string; code?: string; message: string };

  /** `cause` is the work that sent this copy. */
  began: {
    work: string;
    source: string;
    key: string;
    id: string;
    cause: string;
    instance: string;
    digest: string;
    isTyped: boolean;
    failure?: Failure;
  };
  ended: { work: string; outcome: 'returned' | 'threw' | 'declined' | 'aborted' };
  /** A crash can skip this, so its absence proves nothing. */
  committed: { work: string };

  /** `reaches` lists the queues and subscriptions that should get it. `n` is its place in its unit. */
  sending: {
    work: string;
    reaches: string[];
    key: string;
    fate: Fate;
    digest: string;
    unit?: string;
    n?: number;
    timeToLive?: number;
    delay?: number;
  };
  writing: { work: string; table: string; key: string };

  /** A gentle fault cuts nothing short: an orderly restart, or a jump of the clock. */
  fault: { fault: number; kind: string; target: string; detail?: string; isGentle: boolean };
  /** The fault is over, and new messages flow again. */
  recovered: { fault: number };
  disconnected: { reason?: string };
  exited: { life: string; how: string; wasExpected: boolean };
  /** The campaign gave up waiting. */
  stuck: { waitingFor: string };

  /** What the databases and the broker hold at the end. */
  row: { table: string; key: string; work: string };
  left: { place: string; count: number };
}

export type EventType = keyof Fields;

/** `by` is one life of one process. `at` is in ms, on a clock that all processes share and no fault moves. */
export type Event<Type extends EventType = EventType> = {
  [Each in Type]: { type: Each; by: string; at: number } & Fields[Each];
}[Type];

import type { ListenerRun } from './listeners.js';
import { notOurs, type Temporary } from './temporary.js';

/** What an app's stop needs of a session. */
export interface OpenSession {
  beginClosing(): void;
  idle(): Promise<void>;
  listening(): ListenerRun | undefined;
  /** Closes it without waiting for its listeners. */
  abort(): Promise<void>;
}

/** The sessions of an app that have consumers or temporary destinations. The others hold nothing of the broker's. */
export class Sessions {
  readonly open = new Set<OpenSession>();
  readonly temporaries = new Map<string, Temporary>();

  temporary(name: string): Temporary {
    const temporary = this.temporaries.get(name);
    if (temporary) return temporary;
    throw notOurs(name);
  }

  beginStopping(): void {
    for (const session of this.open) session.beginClosing();
  }

  async idle(): Promise<void> {
    await Promise.all([...this.open].map((session) => session.idle()));
  }

  async abort(): Promise<void> {
    await Promise.all([...this.open].map((session) => session.abort()));
  }
}

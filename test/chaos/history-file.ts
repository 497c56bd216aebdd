import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { Event, EventType } from './checker/events.js';
import { recorderOf } from './recorder.js';

export type Recorder = <Type extends EventType>(type: Type, fields: Omit<Event<Type>, 'type' | 'by' | 'at'>) => void;

/** The history that a campaign's processes are writing. */
export class HistoryFile {
  readonly record: Recorder;
  private readonly events: Event[] = [];
  private position = 0;

  constructor(readonly path: string) {
    this.record = recorderOf(path, 'campaign');
  }

  /** Every event so far. The list grows at the next call. */
  read(): readonly Event[] {
    const file = openSync(this.path, 'r');
    const fresh = Buffer.alloc(fstatSync(file).size - this.position);
    readSync(file, fresh, { position: this.position });
    closeSync(file);
    const end = fresh.lastIndexOf('\n') + 1;
    this.position += end;
    for (const line of fresh.toString('utf8', 0, end).split('\n')) {
      try {
        if (line) this.events.push(JSON.parse(line));
      } catch {
        // Its process was killed while writing it, and so did nothing of what would have followed.
      }
    }
    return this.events;
  }
}

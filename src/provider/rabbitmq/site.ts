import type { Clock } from '../../core/clock.js';
import type { Droppable } from '../reconnector.js';
import { Caller } from './caller.js';
import type { Connection } from './connection.js';
import { Topology } from './topology.js';

/** A connection, with what lasts only as long as it does. */
export class Site implements Droppable {
  readonly ended: Promise<string>;
  readonly caller: Caller;
  readonly topology: Topology;

  constructor(
    readonly connection: Connection,
    clock: Clock,
  ) {
    this.ended = connection.ended;
    this.caller = new Caller(connection, clock);
    this.topology = new Topology(this.caller);
  }

  close(): Promise<void> {
    return this.connection.close();
  }
}

import type { DestinationSpec } from '../../core/destination-spec.js';
import type { Selector } from '../../selector/selector.js';
import { SelectorIndex } from '../../selector/selector-index.js';
import { exclusivityConflict } from '../in-use.js';
import type { Environment, Source } from '../provider.js';
import { type Entry, isReady, type Selection, type Traits } from './entry.js';
import { FieldIndexes } from './field-indexes.js';
import { READ_MESSAGES } from './heap.js';
import type { Journal } from './journal.js';
import { Lane } from './lane.js';
import { type Ledger, pageOf } from './ledger.js';
import type { Memory } from './memory.js';
import { type Order, orderOf } from './order.js';
import type { Row } from './store.js';
import { Window } from './window.js';

/** The consumers' side of one queue. Consumers with equal selectors share a lane, so each message is tested once for all. */
export class Lanes {
  consumers = 0;
  readonly window: Window;
  private readonly all = new Set<Lane>();
  private everyMessage: Lane | undefined;
  private readonly selective = new Map<string, Lane>();
  private readonly selectors = new SelectorIndex<Lane>();
  private readonly fields: FieldIndexes;
  private order: Order = orderOf(undefined);
  private isExclusive = false;

  constructor(
    private readonly owner: string,
    private readonly ledger: Ledger,
    private readonly journal: Journal,
    environment: Environment,
    memory: Memory,
  ) {
    this.window = new Window(journal, environment, memory, () => this.all.forEach((lane) => void lane.bodiesLoaded()));
    this.fields = new FieldIndexes(environment.clock, (visit) => this.scan(visit));
  }

  /** Whether a message about to be stored should be claimed in the same write. */
  get wantsMore(): boolean {
    return this.everyMessage?.isCaughtUp === true && this.window.hasRoom;
  }

  join({ selector, exclusive = false }: Source, { sort }: DestinationSpec): Lane {
    if (this.consumers > 0 && (exclusive || this.isExclusive)) throw exclusivityConflict(this.owner, this.isExclusive);
    if (this.consumers++ === 0) this.order = orderOf(sort);
    this.isExclusive = exclusive;
    const lane = (selector ? this.selective.get(selector.text) : this.everyMessage) ?? this.openShared(selector);
    lane.consumers++;
    return lane;
  }

  leave(lane: Lane): void {
    this.consumers--;
    if (--lane.consumers > 0) return;
    if (lane.selector) {
      this.selective.delete(lane.selector.text);
      this.selectors.delete(lane.selector, lane);
    } else this.everyMessage = undefined;
    this.window.evict(this.drop(lane).filter((entry) => entry.isInWindow));
    if (this.consumers > 0) return;
    this.window.evict();
    if (this.order.valuesOf) for (const entry of this.ledger.after(0)) entry.traits = undefined;
    this.order = orderOf(undefined);
  }

  /** A lane that gets only what is added to it. */
  open(selector?: Selector): Lane {
    const lane = new Lane(selector, this.order, this.window);
    this.all.add(lane);
    this.window.lanes = this.all.size;
    return lane;
  }

  /** Returns what was in it. */
  drop(lane: Lane): Entry[] {
    this.all.delete(lane);
    this.window.lanes = this.all.size;
    return lane.close();
  }

  take(lane: Lane, wake: () => void): Entry | undefined {
    if (this.window.isOverfull) {
      this.window.evict();
      for (const each of this.all) each.retreat();
    }
    return lane.take(wake);
  }

  /** Works out, while a new message's row is at hand, where it will belong. */
  classify(entry: Entry, row: Row): void {
    this.rank(entry, row);
    this.fields.add(entry, row);
    if (this.selective.size === 0) return;
    const lanes = this.selectors.matching(row.envelope);
    if (lanes.length > 0) traitsOf(entry).lanes = lanes;
  }

  /** For an entry that has become ready. */
  offer(entry: Entry): void {
    if (this.order.valuesOf && !entry.traits?.sortValues) return; // The lanes being filled will come to it.
    this.everyMessage?.add(entry);
    if (entry.traits) for (const lane of entry.traits.lanes) if (lane.isOpen) lane.add(entry);
  }

  /** Reads the entry's successor in its unit with the write that removes it, which halves the writes of a busy unit. */
  anticipateRemoval({ unit }: Entry): void {
    if (unit?.next?.state !== 'blocked' || unit.previous) return;
    if (this.everyMessage?.isCaughtUp && this.window.hasBytesLeft) this.window.load(unit.next);
  }

  close(): void {
    this.fields.close();
    this.window.close();
  }

  private openShared(selector: Selector | undefined): Lane {
    const lane = this.open(selector);
    if (selector) {
      this.selective.set(selector.text, lane);
      this.selectors.add(selector, lane);
    } else this.everyMessage = lane;
    lane.built = this.fill(lane);
    return lane;
  }

  /** The one pass over the backlog that a new lane needs. It reads the store only for a selector or sort keys. */
  private async fill(lane: Lane): Promise<void> {
    const { selector } = lane;
    if (!selector && !this.order.valuesOf) {
      for (const entry of this.ledger.after(0)) if (isReady(entry)) lane.add(entry);
      return;
    }
    const end = this.ledger.lastSeq;
    const visit = (entry: Entry, row: Row): void => {
      if (!lane.isOpen || entry.seq > end || selector?.matches(row.envelope) === false) return;
      this.rank(entry, row);
      if (selector) traitsOf(entry).lanes = [...traitsOf(entry).lanes.filter(({ isOpen }) => isOpen), lane];
      if (isReady(entry)) lane.add(entry);
    };
    const indexed = selector?.key && this.ledger.size > 0 ? this.fields.candidatesFor(selector.key) : undefined;
    if (!indexed) return this.scan(visit);
    const entries = await indexed;
    for (let at = 0; at < entries.length; ) {
      const page = pageOf(entries.slice(at, at + READ_MESSAGES), READ_MESSAGES);
      at += page.length;
      for (const [entry, row] of await this.journal.read(page)) visit(entry, row);
    }
  }

  private async scan(visit: (entry: Entry, row: Row) => void): Promise<void> {
    const end = this.ledger.lastSeq;
    for (let seq = 0; seq < end; ) {
      const page = pageOf(this.ledger.after(seq), READ_MESSAGES).filter((entry) => entry.seq <= end);
      seq = page.at(-1)?.seq ?? end;
      for (const [entry, row] of await this.journal.read(page)) visit(entry, row);
    }
  }

  private rank(entry: Entry, row: Row): void {
    if (this.order.valuesOf) traitsOf(entry).sortValues ??= this.order.valuesOf(row);
  }
}

const NO_LANES: readonly Selection[] = [];

function traitsOf(entry: Entry): Traits {
  entry.traits ??= { sortValues: undefined, lanes: NO_LANES };
  return entry.traits;
}

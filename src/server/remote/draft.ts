import { BeanpostError } from '../../core/errors.js';
import { LIMITS } from '../../core/limits.js';
import { RecentMap } from '../../core/recent-map.js';
import { checkEnvelope } from '../../provider/frames/checks.js';
import { type FrameReader, MalformedFrame, parseJson } from '../../provider/frames/frame.js';
import type { Outgoing, Settlement } from '../../provider/provider.js';
import { checkBodySize } from '../../provider/remote/protocol.js';
import type { Allowed, Guard } from './guard.js';
import type { Holdings } from './holdings.js';
import { checkDestination, checkExtras, checkRetry, isRole } from './requests.js';

const DESTINATIONS_REMEMBERED = 256;
const LONGEST_REMEMBERED = 4096;
/** Roughly what a send or a settlement costs in memory, beside its bytes in the frame. */
const ITEM_WEIGHT = 256;
/** A client weighs text by its length and without its headers, so it may bring somewhat more than a transaction's limit. */
export const HEAVIEST: number = LIMITS.transactionSize * 1.25;
const NO_EXTRAS: ReturnType<typeof checkExtras> = {};

/** One commit, as far as its items have come. */
export class Draft {
  sends: Outgoing[] = [];
  readonly settlements: Settlement[] = [];
  /** The numbers of the settlements' deliveries. */
  readonly settled: number[] = [];
  weight = ITEM_WEIGHT;
  /** It names a quota. */
  mayWait = false;
  /** Why it will be refused. From then on its items are read and dropped. */
  fault: unknown;
}

/** Reads the sends and settlements of one client's next commit. */
export class Drafter {
  private draft = new Draft();
  /** The destination of the sends that come now, or why it is refused. */
  private to: Allowed | Error | undefined;
  private readonly destinations = new RecentMap<string, Allowed>(DESTINATIONS_REMEMBERED);

  constructor(
    private readonly guard: Guard,
    private readonly holdings: Holdings,
    private readonly maxBodySize: number,
  ) {}

  /** The memory that the next commit holds so far. */
  get weight(): number {
    return this.draft.fault ? 0 : this.draft.weight;
  }

  refuse(fault: Error): void {
    this.draft.fault ??= fault;
    this.draft.sends.length = 0;
  }

  address(frame: FrameReader): void {
    const text = frame.jsonText();
    this.to = this.destinations.get(text);
    if (this.to) return;
    const given = parseJson(text);
    this.weigh(text.length);
    try {
      const spec = checkDestination(given);
      // The other rights wait for the commit's settlements, and its sends are held until then.
      this.guard.checkMayChange(spec.name);
      this.to = this.guard.allow(spec);
      if (text.length <= LONGEST_REMEMBERED) this.destinations.set(text, this.to);
    } catch (error) {
      this.to = error as Error;
    }
  }

  send(frame: FrameReader): void {
    const { draft, to } = this;
    const start = frame.offset;
    const role = frame.text();
    const id = frame.text();
    const timestamp = frame.number();
    const payload = frame.blob();
    const headers = frame.json();
    const extras = frame.json();
    if (!to || !isRole(role)) throw new MalformedFrame('a send has no destination or no role');
    if (!this.weigh(frame.offset - start)) return;
    try {
      if (to instanceof Error) throw to;
      checkBodySize(payload, this.maxBodySize);
      const envelope = checkEnvelope(id, timestamp, payload, headers);
      const { replyTo, due, deduplicate = false, key, except } = extras === undefined ? NO_EXTRAS : checkExtras(extras);
      const reply = replyTo && this.guard.allow(replyTo);
      const keepsSettings = to.keepsSettings || reply?.keepsSettings;
      if (to.spec.quota) draft.mayWait = true;
      draft.sends.push({
        to: to.spec,
        role,
        envelope,
        replyTo: reply?.spec,
        due,
        deduplicate,
        key,
        except,
        keepsSettings,
      });
    } catch (error) {
      draft.fault = error;
    }
  }

  settle(kind: Settlement['kind'], frame: FrameReader): void {
    const { draft } = this;
    const number = frame.count();
    const rest = kind === 'retry' ? frame.json() : undefined;
    if (!this.weigh(0)) return;
    try {
      const delivery = this.holdings.get(number);
      draft.settlements.push(kind === 'retry' ? { kind, delivery, ...checkRetry(rest) } : { kind, delivery });
      draft.settled.push(number);
    } catch (error) {
      draft.fault = error;
    }
  }

  /** Returns the commit, with its rights checked, and starts on the next. */
  finish(): Draft {
    const { draft } = this;
    this.draft = new Draft();
    try {
      if (!draft.fault) draft.sends = draft.sends.map((outgoing) => this.guard.checkSend(outgoing, draft.settlements));
    } catch (error) {
      draft.fault = error;
    }
    return draft;
  }

  /** Returns whether the commit can still be made. */
  private weigh(bytes: number): boolean {
    const { draft } = this;
    draft.weight += bytes + ITEM_WEIGHT;
    if (draft.weight > HEAVIEST)
      draft.fault ??= new BeanpostError(
        'MESSAGE_TOO_LARGE',
        'The commit is too large for the server. Commit in parts.',
      );
    if (draft.fault) draft.sends.length = 0;
    return !draft.fault;
  }
}

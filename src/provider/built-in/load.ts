import type { Bounds } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Environment } from '../provider.js';
import type { Entry } from './entry.js';
import { Throttle } from './throttle.js';
import { Line } from './waiting.js';

export class Tally {
  messages = 0;
  bytes = 0;
  memory = 0;

  add(entry: Entry): void {
    this.messages++;
    this.bytes += entry.size;
    this.memory += entry.weight;
  }
}

/** Why a commit cannot be made now. */
export interface Obstacle {
  readonly line: Line;
  /** How long it is worth waiting, in milliseconds. */
  readonly patience: number;
  refusal(): BeanpostError;
}

const DEFAULT_WAIT = 10_000;
/**
 * A commit that also makes room, here or under another quota, may pass a limit by this much. Otherwise a bean that sends
 * two for one could never empty its full queue, nor two beans that feed each other theirs.
 */
const CONSUMERS_MARGIN = 1.25;
const MEASURES = ['messages', 'bytes', 'memory'] as const;
const NO_LIMIT = Number.POSITIVE_INFINITY;

/** What a queue or the whole broker holds, arriving messages included, against its quota and threshold. */
export class Load extends Tally {
  readonly throttle: Throttle;
  private readonly senders = new Line();
  /** Those with the margin wait apart, since the senders before them may be waiting for them. */
  private readonly consumers = new Line();
  private limits = { messages: NO_LIMIT, bytes: NO_LIMIT, memory: NO_LIMIT };
  private wait = DEFAULT_WAIT;

  constructor(
    private readonly owner: string,
    environment: Environment,
  ) {
    super();
    this.throttle = new Throttle(owner, environment);
  }

  /** Whether a send to it needs a closer look. */
  get isTight(): boolean {
    const { messages, bytes, memory } = this.limits;
    if (this.messages > messages || this.bytes > bytes || this.memory > memory) return true;
    return this.senders.isOccupied || this.consumers.isOccupied || this.throttle.isActive;
  }

  get isOutOfMemory(): boolean {
    return this.memory > this.limits.memory;
  }

  get hasQuota(): boolean {
    return this.limits.messages < NO_LIMIT || this.limits.bytes < NO_LIMIT;
  }

  configure({ quota, threshold }: Bounds, memory: number = NO_LIMIT): void {
    this.limits = { messages: quota?.messages ?? NO_LIMIT, bytes: quota?.bytes ?? NO_LIMIT, memory };
    this.wait = quota?.wait ?? DEFAULT_WAIT;
    this.throttle.threshold = threshold;
    this.review();
  }

  remove(entry: Entry): void {
    this.messages--;
    this.bytes -= entry.size;
    this.memory -= entry.weight;
  }

  /** Follows each change that has been written. */
  review(): void {
    this.throttle.review(this);
    this.consumers.advanceSoon();
    this.senders.advanceSoon();
  }

  /** For a commit whose sends are already counted. `relieves` says that it consumes from a queue with a quota. */
  obstacleTo(added: Tally, freed: Tally, relieves: boolean, ticket: number): Obstacle | undefined {
    const consumes = relieves || freed.messages > 0;
    const line = consumes ? this.consumers : this.senders;
    const growth = (measure: keyof Load['limits']): number => added[measure] - freed[measure];
    const limit = (measure: keyof Load['limits']): number =>
      Math.ceil(this.limits[measure] * (consumes ? CONSUMERS_MARGIN : 1));
    const limited = MEASURES.filter((each) => (growth(each) > 0 || freed.messages === 0) && limit(each) < NO_LIMIT);
    const hopeless = limited.find((each) => growth(each) > limit(each));
    const measure =
      hopeless ??
      limited.find((each) => this[each] - freed[each] > limit(each)) ??
      (line.hasBefore(ticket) ? limited[0] : undefined);
    if (!measure) return undefined;
    return {
      line,
      patience: hopeless ? 0 : this.wait,
      refusal: () => this.refusal(measure, hopeless !== undefined),
    };
  }

  private refusal(measure: keyof Load['limits'], isHopeless: boolean): BeanpostError {
    const limit = this.limits[measure];
    const isMemory = measure === 'memory';
    const name = isMemory ? `share of the heap, ${Math.round(limit / 2 ** 20)} MiB` : `quota of ${limit} ${measure}`;
    const raise = isMemory ? "Node's --max-old-space-size" : '"quota"';
    const message = isHopeless
      ? `${this.owner} can never take this much at once, with its ${name}. Send less, or raise ${raise}.`
      : `${this.owner} is at its ${name}. Consume or purge it, or raise ${raise}.`;
    return new BeanpostError('QUOTA_EXCEEDED', message);
  }
}

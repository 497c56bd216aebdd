import type { Alerts } from '../core/alerts.js';
import { backoffDelay, RECOVERY_BACKOFF } from '../core/backoff.js';
import { endsBy, type Timer } from '../core/clock.js';
import { isDurable, type Spec } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { BeanpostError } from '../core/errors.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import type { Environment, Outgoing, Provider, Settlement } from '../provider/provider.js';
import { type PoolSettings, ProducerPool } from './producer-pool.js';

const LAST_ANSWERS = 3_000;

/** A destination, for an app that may use its name on several providers. */
export interface Place {
  readonly provider: string;
  readonly name: string;
}

/** An app's use of one provider. Each has its own producers, so one that is down holds up no other. */
export class Link {
  readonly pool: ProducerPool;
  isOpen = false;
  /** Beans or senders depend on it. One that only bridges use may be down without the app being so. */
  isEssential = false;
  /** What the first send waits for, if that is more than the opening. */
  prepare: (() => Promise<void>) | undefined;
  private readonly ownPools = new Map<string, ProducerPool>();
  private opening: Promise<void> | undefined;
  private awaitingOpen = 0;
  private reopening: Timer | undefined;
  private closed = false;

  constructor(
    readonly provider: Provider,
    /** What operators call it: its kind, numbered from the second on. */
    readonly name: string,
    private readonly environment: Environment,
    private readonly poolSettings: PoolSettings,
  ) {
    this.pool = this.createPool();
  }

  get pools(): ProducerPool[] {
    return [this.pool, ...this.ownPools.values()];
  }

  placeOf(name: string): Place {
    return { provider: this.name, name };
  }

  /** A destination with a quota has producers of its own, or the sends that wait for it would hold up all others. */
  poolFor(sends: readonly Outgoing[]): ProducerPool {
    const name = sends.find(mayWait)?.to.name;
    if (name === undefined) return this.pool;
    const pool = this.ownPools.get(name) ?? this.createPool();
    this.ownPools.set(name, pool);
    return pool;
  }

  /** After a failure, the next call tries again. */
  open(): Promise<void> {
    if (this.closed) return Promise.reject(stopping());
    this.opening ??= this.provider.open(this.environment).then(
      () => {
        this.isOpen = true;
      },
      (error: unknown) => {
        this.opening = undefined;
        throw this.closed ? stopping() : error;
      },
    );
    return this.opening;
  }

  /** Resolves once a send to it can miss no subscription. */
  async ready(): Promise<void> {
    await (this.prepare?.() ?? this.open());
    this.prepare = undefined;
  }

  async declare(specs: readonly Spec[]): Promise<void> {
    await this.open();
    if (this.closed) throw stopping();
    await this.provider.declare(specs);
  }

  /** A provider that would not open has cleaned up after itself, and may be another app's. */
  async close(): Promise<void> {
    this.closed = true;
    this.reopening?.cancel();
    const { clock } = this.environment;
    const closing = this.closeProvider();
    // The provider answers first if it can, since only it knows which sends never left.
    await endsBy(clock, clock.elapsed() + LAST_ANSWERS, closing);
    for (const pool of this.pools) pool.close();
    await closing;
  }

  private createPool(): ProducerPool {
    return new ProducerPool(this.send.bind(this), this.environment.clock, this.poolSettings);
  }

  private async closeProvider(): Promise<void> {
    const { opening, isOpen } = this;
    if (!opening) return;
    await this.provider.close(); // This also cuts short an opening that is under way.
    if (!isOpen)
      await opening.then(
        () => this.provider.close(),
        () => {},
      );
  }

  /** A provider that only some destination names is opened by the first send to it. */
  private send(sends: readonly Outgoing[], deadline: number, settlements: readonly Settlement[]): Promise<void> {
    if (this.closed)
      return Promise.reject(
        new BeanpostError('NOT_SENT', 'Not sent: the app stopped first. It is safe to send again.'),
      );
    this.isEssential = true;
    if (this.isOpen && !this.prepare && this.awaitingOpen === 0)
      return this.provider.commit(sends, settlements, deadline);
    this.awaitingOpen++;
    // The connection outlives this sender, so it must not inherit its context.
    return detached(() => this.ready()).then(
      () => {
        this.awaitingOpen--;
        return this.provider.commit(sends, settlements, deadline);
      },
      (error: unknown) => {
        this.awaitingOpen--;
        this.keepOpening(1);
        throw error;
      },
    );
  }

  /** The app is down until it opens, and an app that is reported down may be given nothing more to send. */
  private keepOpening(failures: number): void {
    if (this.closed || this.isOpen || this.reopening) return;
    const reopen = (): void => {
      this.reopening = undefined;
      this.open().catch(() => this.keepOpening(failures + 1));
    };
    this.reopening = detached(() => this.environment.clock.after(backoffDelay(RECOVERY_BACKOFF, failures), reopen));
  }
}

function mayWait({ to }: Outgoing): boolean {
  return to.quota !== undefined && isDurable(to);
}

function stopping(): BeanpostError {
  return new BeanpostError('STOPPED', 'The app is stopping.');
}

/** A system error that the user's code has met. */
export interface Mishap {
  /** What failed, as the start of a sentence. */
  readonly subject: string;
  readonly thrown: unknown;
}

export class Links {
  readonly main: Link;
  /** For a test app, which needs each error as it was thrown. */
  onMishap: ((mishap: Mishap) => void) | undefined;
  /** Spreads the waits of retries and breakers. A test app's are exact. */
  random: () => number = Math.random;
  private readonly byProvider = new Map<Provider, Link>();
  private readonly byChoice = new Map<ProviderChoice, Link>();

  constructor(
    main: Provider,
    private readonly resolve: (choice: ProviderChoice) => Provider,
    private readonly environment: Environment,
    private readonly poolSettings: PoolSettings,
    readonly alerts: Alerts,
  ) {
    this.main = this.to(main);
  }

  get all(): Link[] {
    return [...this.byProvider.values()];
  }

  /** The app's own provider, unless another is named. */
  of(choice: ProviderChoice | undefined): Link {
    if (choice === undefined) return this.main;
    let link = this.byChoice.get(choice) ?? this.all.find(({ name }) => name === choice);
    if (!link) {
      link = this.to(this.resolve(choice));
      if (!Array.isArray(choice)) this.byChoice.set(choice, link);
    }
    return link;
  }

  to(provider: Provider): Link {
    let link = this.byProvider.get(provider);
    if (link) return link;
    const { kind } = provider.admin;
    const others = this.all.filter((other) => other.provider.admin.kind === kind).length;
    link = new Link(provider, others === 0 ? kind : `${kind}-${others + 1}`, this.environment, this.poolSettings);
    this.byProvider.set(provider, link);
    return link;
  }
}

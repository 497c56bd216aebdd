import type { Spec } from '../core/destination-spec.js';
import { BeanpostError } from '../core/errors.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import type { Environment, Outgoing, Provider } from '../provider/provider.js';
import { type PoolSettings, ProducerPool } from './producer-pool.js';

/** An app's use of one provider. Each has its own producers, so one that is down holds up no other. */
export class Link {
  readonly pool: ProducerPool;
  isOpen = false;
  /** Beans or senders depend on it. One that only bridges use may be down without the app being so. */
  isEssential = false;
  private opening: Promise<void> | undefined;
  private awaitingOpen = 0;
  private closed = false;

  constructor(
    readonly provider: Provider,
    private readonly environment: Environment,
    poolSettings: PoolSettings,
  ) {
    this.pool = new ProducerPool((sends, deadline) => this.send(sends, deadline), environment.clock, poolSettings);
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

  async declare(specs: readonly Spec[]): Promise<void> {
    await this.open();
    if (this.closed) throw stopping();
    await this.provider.declare(specs);
  }

  /** A provider that would not open has cleaned up after itself, and may be another app's. */
  async close(): Promise<void> {
    this.closed = true;
    this.pool.close();
    if (!this.opening) return;
    const wasOpen = this.isOpen;
    await this.provider.close(); // This also cuts short an opening that is under way.
    if (!wasOpen)
      await this.opening?.then(
        () => this.provider.close(),
        () => {},
      );
  }

  /** A provider that only some destination names is opened by the first send to it. */
  private send(sends: readonly Outgoing[], deadline: number): Promise<void> {
    this.isEssential = true;
    if (this.isOpen && this.awaitingOpen === 0) return this.provider.commit(sends, [], deadline);
    this.awaitingOpen++;
    return this.open()
      .finally(() => this.awaitingOpen--)
      .then(() => this.provider.commit(sends, [], deadline));
  }
}

function stopping(): BeanpostError {
  return new BeanpostError('STOPPED', 'The app is stopping.');
}

export class Links {
  readonly main: Link;
  private readonly byProvider = new Map<Provider, Link>();
  private readonly byChoice = new Map<ProviderChoice, Link>();

  constructor(
    main: Provider,
    private readonly resolve: (choice: ProviderChoice) => Provider,
    private readonly environment: Environment,
    private readonly poolSettings: PoolSettings,
  ) {
    this.main = this.to(main);
  }

  get all(): Link[] {
    return [...this.byProvider.values()];
  }

  /** The app's own provider, unless another is named. */
  of(choice: ProviderChoice | undefined): Link {
    if (choice === undefined) return this.main;
    let link = this.byChoice.get(choice);
    if (!link) {
      link = this.to(this.resolve(choice));
      if (!Array.isArray(choice)) this.byChoice.set(choice, link);
    }
    return link;
  }

  to(provider: Provider): Link {
    const link = this.byProvider.get(provider) ?? new Link(provider, this.environment, this.poolSettings);
    this.byProvider.set(provider, link);
    return link;
  }
}

import { isTemporaryName } from '../core/destination-spec.js';
import type { Provider } from '../provider/provider.js';

/** A bean that makes up names without end is followed no further than this. */
const MOST_NAMES = 10_000;

/** The destinations that a bean has been seen to send to. It takes no new message while one of them refuses sends. */
export class Outlets {
  isBlocked = false;
  readonly byProvider = new Map<Provider, Set<string>>();
  private readonly watches: (() => void)[] = [];

  constructor(
    /** Pausing the production of its own destination is how that is drained, so it holds nothing up. */
    private readonly own: { readonly provider: Provider; readonly name: string },
    private readonly wake: () => void,
  ) {}

  note(provider: Provider, name: string): void {
    const names = this.byProvider.get(provider) ?? this.follow(provider);
    if (names.has(name) || names.size >= MOST_NAMES || isTemporaryName(name)) return;
    names.add(name);
    this.isBlocked ||= this.blocks(provider, name);
  }

  close(): void {
    for (const stopWatching of this.watches.splice(0)) stopWatching();
  }

  private follow(provider: Provider): Set<string> {
    const names = new Set<string>();
    this.byProvider.set(provider, names);
    this.watches.push(provider.pauses.watch(() => this.review()));
    return names;
  }

  private review(): void {
    this.isBlocked = [...this.byProvider].some(([provider, names]) =>
      [...names].some((name) => this.blocks(provider, name)),
    );
    this.wake();
  }

  private blocks(provider: Provider, name: string): boolean {
    return provider.pauses.refusesSendsTo(name) && !(provider === this.own.provider && name === this.own.name);
  }
}

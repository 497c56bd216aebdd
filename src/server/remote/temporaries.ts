import type { Clock, Timer } from '../../core/clock.js';
import { isSessionsTemporaryName, isTemporaryName, type Spec } from '../../core/destination-spec.js';
import { BeanpostError } from '../../core/errors.js';
import type { Provider } from '../../provider/provider.js';

const MOST_PER_CLIENT = 10_000;
/** The owner of a reply queue that was made for a client which has not come back yet. */
const NOBODY = '';

/** The destinations that last only as long as their clients. They outlast a short break, so that replies are not lost in it. */
export class Temporaries {
  private readonly owners = new Map<string, string>();
  /** By client. It includes the named subscriptions that are not durable, until they have a consumer to end with. */
  private readonly names = new Map<string, Set<string>>();
  private readonly endings = new Map<string, Timer>();
  /** The names that have had an owner, for as long as the clients of the last run are awaited. */
  private seen: Set<string> | undefined = new Set();
  private isClosed = false;

  constructor(
    private readonly provider: Provider,
    private readonly clock: Clock,
    /** How long a client may be away. */
    private readonly grace: number,
  ) {
    this.away(NOBODY);
  }

  owns(client: string, name: string): boolean {
    return this.owners.get(name) === client;
  }

  /** Before it is declared. A name that is another client's, or the server's own, is refused. */
  async claim(client: string, { name }: Spec): Promise<void> {
    if (isTemporaryName(name)) {
      const isTaken = this.owners.has(name) || (await this.provider.admin.stats(name)) !== undefined;
      const owner = this.owners.get(name);
      if (isTaken && owner !== client && owner !== NOBODY)
        throw new BeanpostError('ACCESS_REFUSED', `The temporary destination "${name}" is another client's.`);
    }
    if (this.isFull(client) && !this.names.get(client)?.has(name))
      throw new BeanpostError(
        'QUOTA_EXCEEDED',
        `A client may have ${MOST_PER_CLIENT} temporary destinations. Close some first.`,
      );
    this.add(client, name);
  }

  /** Just after a start, a worker may answer a request before its caller is back to declare the reply queue. */
  holdForCaller(name: string): boolean {
    if (!this.seen || this.seen.has(name) || isSessionsTemporaryName(name) || this.isFull(NOBODY)) return false;
    this.add(NOBODY, name);
    return true;
  }

  forget(client: string, name: string): void {
    this.names.get(client)?.delete(name);
    if (this.owns(client, name)) this.owners.delete(name);
  }

  back(client: string): void {
    this.endings.get(client)?.cancel();
    this.endings.delete(client);
  }

  away(client: string): void {
    if (this.isClosed) return;
    this.back(client);
    this.endings.set(
      client,
      this.clock.after(this.grace, () => void this.end(client)),
    );
  }

  /** One that another consumer is using stays, and ends with that one. */
  async end(client: string): Promise<void> {
    const names = [...(this.names.get(client) ?? [])].filter(
      (name) => !isTemporaryName(name) || this.owns(client, name),
    );
    this.back(client);
    this.names.delete(client);
    if (client === NOBODY) this.seen = undefined;
    for (const name of names) this.owners.delete(name);
    await Promise.allSettled(names.map((name) => this.provider.remove(name, true, !isTemporaryName(name))));
  }

  close(): void {
    this.isClosed = true;
    this.seen = undefined;
    for (const timer of this.endings.values()) timer.cancel();
  }

  private add(client: string, name: string): void {
    this.names.set(client, (this.names.get(client) ?? new Set()).add(name));
    if (!isTemporaryName(name)) return;
    this.owners.set(name, client);
    this.seen?.add(name);
  }

  private isFull(client: string): boolean {
    return (this.names.get(client)?.size ?? 0) >= MOST_PER_CLIENT;
  }
}

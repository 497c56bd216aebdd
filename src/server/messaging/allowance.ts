import { BeanpostError, type ErrorCode } from '../../core/errors.js';
import type { User } from '../access.js';

/** A ceiling for each user, so that none can use up the one for all. */
export class Allowance {
  private readonly used = new Map<User, number>();
  private total = 0;

  constructor(
    private readonly code: ErrorCode,
    /** In the plural. */
    private readonly things: string,
    private readonly perUser: number,
    private readonly inAll: number,
  ) {}

  /** Throws if there is no room for more. */
  check(user: User): void {
    const isOwn = (this.used.get(user) ?? 0) >= this.perUser;
    if (!isOwn && this.total < this.inAll) return;
    const holder = isOwn ? `User "${user.name}" has ${this.perUser}` : `The app has ${this.inAll}`;
    throw new BeanpostError(
      this.code,
      `${holder} ${this.things}, which is the limit. Call again once some have ended.`,
    );
  }

  add(user: User, amount: number): void {
    this.used.set(user, (this.used.get(user) ?? 0) + amount);
    this.total += amount;
  }

  /** Counts one for as long as `work` takes. */
  async during<T>(user: User, work: () => Promise<T>): Promise<T> {
    this.check(user);
    this.add(user, 1);
    try {
      return await work();
    } finally {
      this.add(user, -1);
    }
  }
}

import { RecentMap } from '../core/recent-map.js';

const MOST_REMEMBERED = 100_000;

interface Entry {
  /** Empty once two callers have waited under one correlation id, since a reply could be for either. */
  readonly path: readonly string[];
  answered: boolean;
}

/** Where replies belong, by correlation id, for responders that are not beanpost's and so do not carry the path back. */
export class ReplyPaths {
  private readonly entries = new RecentMap<string, Entry>(MOST_REMEMBERED);

  remember(correlationId: string, path: readonly string[]): void {
    const known = this.entries.get(correlationId);
    const isContested = known !== undefined && !known.answered && known.path.join('\n') !== path.join('\n');
    this.entries.set(correlationId, { path: isContested ? [] : path, answered: false });
  }

  /** The path is kept, since a topic's request has many replies. */
  answer(correlationId: string): readonly string[] {
    const known = this.entries.get(correlationId);
    if (known?.path.length) known.answered = true;
    return known?.path ?? [];
  }
}

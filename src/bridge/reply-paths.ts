const MOST_REMEMBERED = 100_000;

interface Entry {
  /** Empty once two callers have waited under one correlation id, since a reply could be for either. */
  readonly path: readonly string[];
  answered: boolean;
}

/** Where replies belong, by correlation id, for responders that are not beanpost's and so do not carry the path back. */
export class ReplyPaths {
  private newer = new Map<string, Entry>();
  /** The generation before. Dropping a whole one keeps the memory bounded, at no cost per message. */
  private older = this.newer;

  remember(correlationId: string, path: readonly string[]): void {
    const known = this.find(correlationId);
    const isContested = known !== undefined && !known.answered && known.path.join('\n') !== path.join('\n');
    if (this.newer.size >= MOST_REMEMBERED) [this.older, this.newer] = [this.newer, new Map()];
    this.newer.set(correlationId, { path: isContested ? [] : path, answered: false });
  }

  /** The path is kept, since a topic's request has many replies. */
  answer(correlationId: string): readonly string[] {
    const known = this.find(correlationId);
    if (known?.path.length) known.answered = true;
    return known?.path ?? [];
  }

  private find(correlationId: string): Entry | undefined {
    return this.newer.get(correlationId) ?? this.older.get(correlationId);
  }
}

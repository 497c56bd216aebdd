/** Remembers at least the last `limit` keys that were set, and at most twice as many. Forgetting costs nothing per key. */
export class RecentMap<Key, Value> {
  private newer = new Map<Key, Value>();
  private older = this.newer;

  constructor(private readonly limit: number) {}

  get(key: Key): Value | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  set(key: Key, value: Value): void {
    if (this.newer.size >= this.limit) [this.older, this.newer] = [this.newer, new Map()];
    this.newer.set(key, value);
  }
}

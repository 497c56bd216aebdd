import type { Envelope } from '../core/message.js';
import type { PropertyValue } from '../core/properties.js';
import type { Selector, SelectorKey } from './selector.js';

/** The items that share one selector's text. */
interface Group<T> {
  readonly selector: Selector;
  readonly items: Set<T>;
}

interface FieldIndex<T> {
  readonly key: SelectorKey;
  readonly byValue: Map<PropertyValue, Set<Group<T>>>;
}

/** Finds the items whose selectors match a message. Each text is tested at most once, and only if its key fits. */
export class SelectorIndex<T> {
  private readonly groups = new Map<string, Group<T>>();
  private readonly fields = new Map<string, FieldIndex<T>>();
  private readonly unkeyed = new Set<Group<T>>();
  private count = 0;

  /** The number of pairs of selector and item. */
  get size(): number {
    return this.count;
  }

  /** Adding a pair that is already there changes nothing. */
  add(selector: Selector, item: T): void {
    const { items } = this.groups.get(selector.text) ?? this.open(selector);
    if (!items.has(item)) this.count++;
    items.add(item);
  }

  /** Any selector with the same text will do. */
  delete(selector: Selector, item: T): void {
    const group = this.groups.get(selector.text);
    if (!group?.items.delete(item)) return;
    this.count--;
    if (group.items.size === 0) this.close(group);
  }

  /** A new array. Items of one text are in the order they were added; an item appears once for each text it is under. */
  matching(envelope: Envelope): T[] {
    const found: T[] = [];
    for (const { key, byValue } of this.fields.values()) {
      const value = key.read(envelope);
      const candidates = value === undefined ? undefined : byValue.get(value);
      if (candidates) collect(candidates, envelope, found);
    }
    collect(this.unkeyed, envelope, found);
    return found;
  }

  private open(selector: Selector): Group<T> {
    const group: Group<T> = { selector, items: new Set() };
    const { key } = selector;
    this.groups.set(selector.text, group);
    if (key) {
      const field: FieldIndex<T> = this.fields.get(key.field) ?? { key, byValue: new Map() };
      this.fields.set(key.field, field);
      for (const value of key.values)
        field.byValue.set(value, (field.byValue.get(value) ?? new Set<Group<T>>()).add(group));
    } else {
      this.unkeyed.add(group);
    }
    return group;
  }

  private close(group: Group<T>): void {
    const { text, key } = group.selector;
    this.groups.delete(text);
    this.unkeyed.delete(group);
    if (!key) return;
    const { byValue } = this.fields.get(key.field) as FieldIndex<T>;
    for (const value of key.values) {
      const groups = byValue.get(value);
      if (groups?.delete(group) && groups.size === 0) byValue.delete(value);
    }
    if (byValue.size === 0) this.fields.delete(key.field);
  }
}

function collect<T>(groups: ReadonlySet<Group<T>>, envelope: Envelope, found: T[]): void {
  for (const { selector, items } of groups) {
    if (selector.matches(envelope)) for (const item of items) found.push(item);
  }
}

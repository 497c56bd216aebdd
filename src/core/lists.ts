/*
 * V8 starts to put a literal's objects in the old generation once a burst of them has outlived a collection. There they
 * keep their messages alive, and a busy bean takes half as much CPU again. So on a message's path, whatever lives until
 * the commit is made by a class or by these, and never by a literal.
 */

export function listOf<T>(...items: T[]): T[] {
  return items;
}

/** An empty `list` is left as it is, so it can be shared. Most hold one item, and a push would make room for 17. */
export function append<T>(list: T[], item: T): T[] {
  if (list.length === 0) return listOf(item);
  list.push(item);
  return list;
}

import { LIMITS } from '../limits.js';
import { readBinary } from './binary-value.js';
import { BodyFault } from './body-fault.js';
import { inField, isTag, readTyped, tagOf } from './typed-value.js';

/** Rebuilds one body from what `ObjectWriter` wrote, or from anyone's JSON. It numbers objects in the same order. */
export class ObjectReader {
  private readonly objects: object[] = [];
  private depth = 0;

  readonly read = (wire: unknown): unknown => {
    if (typeof wire !== 'object' || wire === null) return wire;
    const [tag, content] = tagOf(wire) ?? [];
    if (tag === '$undefined') return undefined;
    if (tag === '$number' || tag === '$bigint') return readTyped(wire);
    if (tag === '$ref') return this.earlier(content);
    if (++this.depth > LIMITS.bodyDepth) throw new BodyFault(`is nested more than ${LIMITS.bodyDepth} deep`);
    const value = tag ? this.readTagged(tag, content) : this.readPlain(wire);
    this.depth--;
    return value;
  };

  private readPlain(wire: object): object {
    if (Array.isArray(wire)) {
      const array = this.numbered<unknown[]>([]);
      for (const [index, member] of wire.entries()) array.push(inField(index, this.read, member));
      return array;
    }
    const object = this.numbered({});
    for (const [written, member] of Object.entries(wire)) {
      if (isTag(written)) throw new BodyFault('has a name that starts with a single $', [written]);
      const key = written.startsWith('$') ? written.slice(1) : written;
      const value = inField(key, this.read, member);
      // Assigning to __proto__ would set the prototype.
      Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
    }
    return object;
  }

  private readTagged(tag: string, content: unknown): object {
    if (tag === '$set' && Array.isArray(content)) {
      const set = this.numbered(new Set<unknown>());
      for (const [index, member] of content.entries()) set.add(inField(index, this.read, member));
      return set;
    }
    if (
      tag === '$map' &&
      Array.isArray(content) &&
      content.every((entry) => Array.isArray(entry) && entry.length === 2)
    ) {
      const map = this.numbered(new Map<unknown, unknown>());
      for (const [index, [key, value]] of content.entries()) {
        map.set(inField(index, this.read, key), inField(typeof key === 'string' ? key : index, this.read, value));
      }
      return map;
    }
    const isDate = tag === '$date' && typeof content === 'string' && new Date(content).toJSON() === content;
    const value = isDate ? new Date(content) : readBinary(tag, content);
    if (!value) throw new BodyFault('is not a value that its codec writes');
    return this.numbered(value);
  }

  private numbered<T extends object>(value: T): T {
    this.objects.push(value);
    return value;
  }

  private earlier(number: unknown): object {
    const value = typeof number === 'number' ? this.objects[number] : undefined;
    if (!value) throw new BodyFault('refers to an object that does not come before it');
    return value;
  }
}

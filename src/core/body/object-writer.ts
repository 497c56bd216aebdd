import { types } from 'node:util';
import { LIMITS } from '../limits.js';
import { writeBinary } from './binary-value.js';
import { BodyFault } from './body-fault.js';
import { isPlainObject } from './json.js';
import { className, describeValue, inField, writeTyped } from './typed-value.js';

/** Turns one body into tagged JSON. Objects are numbered as they are met, and one met again is written as its number. */
export class ObjectWriter {
  private readonly numbers = new Map<object, number>();
  private depth = 0;

  readonly write = (value: unknown): unknown => {
    if (value === undefined) return { $undefined: true };
    if (typeof value === 'function' || typeof value === 'symbol') throw notData(value);
    if (typeof value !== 'object' || value === null) return writeTyped(value);
    const number = this.numbers.get(value);
    if (number !== undefined) return { $ref: number };
    this.numbers.set(value, this.numbers.size);
    if (++this.depth > LIMITS.bodyDepth) throw new BodyFault(`is nested more than ${LIMITS.bodyDepth} deep`);
    const wire = this.writeObject(value);
    this.depth--;
    return wire;
  };

  /** Classes are told by name, which refuses a subclass and accepts values from another realm. */
  private writeObject(value: object): unknown {
    const name = className(value);
    if (name === 'Object' && isPlainObject(value)) {
      const keys = ownKeys(value);
      return Object.fromEntries(keys.map((key) => [key.startsWith('$') ? `$${key}` : key, this.member(value, key)]));
    }
    if (name === 'Array' && Array.isArray(value)) {
      const items = Array.from(value.keys(), (index) => this.member(value, index));
      refuseExtras(value, items.length);
      return items;
    }
    const wire = writeBinary(name, value) ?? this.writeBuiltIn(name, value);
    // Listing the keys of a typed array would make a string for every element.
    if (!ArrayBuffer.isView(value)) refuseExtras(value, 0);
    return wire;
  }

  private writeBuiltIn(name: string | undefined, value: object): object {
    if (name === 'Date' && types.isDate(value)) {
      if (Number.isNaN(value.getTime())) throw new BodyFault('is an invalid Date');
      return { $date: value.toISOString() };
    }
    if (name === 'Set' && types.isSet(value)) {
      return { $set: [...value].map((member, index) => inField(index, this.write, member)) };
    }
    if (name !== 'Map' || !types.isMap(value)) throw notData(value);
    const $map = [...value].map((entry, index) =>
      entry.map((half) => inField(typeof entry[0] === 'string' ? entry[0] : index, this.write, half)),
    );
    return { $map };
  }

  private member(parent: object, key: string | number): unknown {
    const property = Object.getOwnPropertyDescriptor(parent, key);
    if (!property) throw new BodyFault('is a hole in its array; fill it', [key]);
    if (!('value' in property)) throw new BodyFault('is a getter or setter; send its value', [key]);
    return inField(key, this.write, property.value);
  }
}

function ownKeys(value: object): string[] {
  const symbol = Object.getOwnPropertySymbols(value).find(
    (key) => Object.getOwnPropertyDescriptor(value, key)?.enumerable,
  );
  if (symbol) throw new BodyFault('has a symbol for a name, and would be lost', [symbol]);
  return Object.keys(value);
}

function refuseExtras(value: object, expected: number): void {
  const extra = ownKeys(value)[expected];
  if (extra !== undefined)
    throw new BodyFault(`is a property added to ${describeValue(value)}, and would be lost`, [extra]);
}

function notData(value: unknown): BodyFault {
  return new BodyFault(`is ${describeValue(value)}, which would not arrive as it is; convert it to plain data`);
}

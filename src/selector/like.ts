import { SelectorFault } from './fault.js';
import { SELECTOR_LIMITS } from './limits.js';

const ANY_ONE = -1;
const ANY_RUN = -2;

/**
 * Reads the text once and never backtracks. Bit `n` of the state says that the first `n` characters of the pattern
 * can match what has been read, so every way of matching advances together.
 */
export function compileLike(pattern: string, escaper: string | undefined): (text: string) => boolean {
  const parts = readPattern(pattern, escaper);
  const words = (parts.length >> 5) + 1;
  /** The states that any character leads into, and those that a `%` holds. */
  const wild = new Int32Array(words);
  const held = new Int32Array(words);
  const exact = new Map<number, Int32Array>();
  let last = 0;
  for (const part of parts) {
    if (part === ANY_RUN) setBit(held, last);
    else if (part === ANY_ONE) setBit(wild, ++last);
    else exact.set(part, setBit(exact.get(part) ?? new Int32Array(words), ++last));
  }
  const endsOpen = hasBit(held, last);
  const state = new Int32Array(words);

  return (text) => {
    state.fill(0)[0] = 1;
    for (let at = 0; at < text.length && !(endsOpen && hasBit(state, last)); ) {
      const code = text.codePointAt(at) as number;
      at += code > 0xffff ? 2 : 1;
      const entered = exact.get(code) ?? wild;
      let carry = 0;
      let alive = 0;
      for (let word = 0; word < words; word++) {
        const before = state[word] as number;
        const open = (entered[word] as number) | (wild[word] as number);
        const after = (((before << 1) | carry) & open) | (before & (held[word] as number));
        state[word] = after;
        carry = before >>> 31;
        alive |= after;
      }
      if (alive === 0) return false;
    }
    return hasBit(state, last);
  };
}

/** Code points and wildcards. */
function readPattern(pattern: string, escaper: string | undefined): number[] {
  if (pattern.length > SELECTOR_LIMITS.likeLength) {
    throw new SelectorFault(`this pattern is longer than ${SELECTOR_LIMITS.likeLength} characters`);
  }
  const parts: number[] = [];
  let escaped = false;
  for (const character of pattern) {
    if (!escaped && character === escaper) {
      escaped = true;
      continue;
    }
    const wildcard = character === '%' ? ANY_RUN : character === '_' ? ANY_ONE : undefined;
    parts.push(wildcard && !escaped ? wildcard : (character.codePointAt(0) as number));
    escaped = false;
  }
  if (escaped) throw new SelectorFault('this pattern ends with its escape character', pattern.length - 1);
  return parts;
}

function setBit(bits: Int32Array, index: number): Int32Array {
  bits[index >> 5] = (bits[index >> 5] as number) | (1 << (index & 31));
  return bits;
}

function hasBit(bits: Int32Array, index: number): boolean {
  return ((bits[index >> 5] as number) & (1 << (index & 31))) !== 0;
}

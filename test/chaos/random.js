import { hash } from 'node:crypto';

/** Choices that depend only on the seed, which may have several parts. */
export function seeded(...seed) {
  let drawn = 0;
  const fraction = () => hash('sha256', `${seed} ${drawn++}`, 'buffer').readUInt32BE() / 2 ** 32;
  const between = (least, most) => least + Math.floor(fraction() * (most - least + 1));
  const pick = (choices) => choices[between(0, choices.length - 1)];
  return {
    between,
    pick,
    chance: (share) => fraction() < share,
    /** Deals every card once, in a random order, before it deals any again. */
    deck(cards) {
      let left = [];
      return () => {
        if (left.length === 0) left = [...cards];
        return left.splice(between(0, left.length - 1), 1)[0];
      };
    },
  };
}

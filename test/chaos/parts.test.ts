import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { tempFolder } from '../support/folders.js';
import { HistoryFile } from './history-file.js';
import { seeded } from './random.js';
import { trendOf } from './soak.js';

const MiB = 1024 * 1024;

describe('a history file', () => {
  it('waits for a line that is being written, and passes over it if a kill has torn it', () => {
    const history = new HistoryFile(join(tempFolder(), 'history.jsonl'));
    history.record('recovered', { fault: 1 });
    appendFileSync(history.path, '\n{"type":"reco');
    expect(history.read()).toMatchObject([{ fault: 1 }]);
    history.record('recovered', { fault: 2 });
    expect(history.read()).toMatchObject([{ fault: 1 }, { fault: 2 }]);
  });
});

describe('a seeded deck', () => {
  const cards = [...'abcdefgh'];
  const deal = (seed: number) => Array.from({ length: 2 * cards.length }, seeded(seed).deck(cards));

  it('deals every card before it repeats one, in an order that follows the seed', () => {
    expect(deal(1).slice(0, cards.length).toSorted()).toEqual(cards);
    expect(deal(1)).toEqual(deal(1));
    expect(deal(1)).not.toEqual(deal(2));
  });
});

describe('a soak', () => {
  it.each([
    { what: 'a heap that warms up', measure: 'heap', at: (n: number) => (20 + Math.min(n, 15)) * MiB, isFlat: true },
    {
      what: 'a heap that gains 100 KiB a sample',
      measure: 'heap',
      at: (n: number) => (20 + n / 10) * MiB,
      isFlat: false,
    },
    { what: 'handles that come and go', measure: 'handles', at: (n: number) => 50 + (n % 7), isFlat: true },
    {
      what: 'a handle left by each fault',
      measure: 'handles',
      at: (n: number) => 50 + Math.floor(n / 2),
      isFlat: false,
    },
    { what: 'a file that only grows', measure: 'size', at: (n: number) => (4 + n / 20) * MiB, isFlat: false },
  ] as const)('takes $what for flat: $isFlat', ({ measure, at, isFlat }) => {
    const values = Array.from({ length: 60 }, (_, n) => at(n));
    expect(trendOf({ subject: 'app', measure, values }).isFlat).toBe(isFlat);
  });
});

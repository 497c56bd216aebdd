import { expect, it } from 'vitest';
import type { Hold } from '../../src/provider/rabbitmq/hold.js';
import { Lineup } from '../../src/provider/rabbitmq/lineup.js';
import { FakeClock } from '../provider/built-in/fake-clock.js';

const HOUR = 60 * 60_000;

it('ends the wait for a retry within a second once a wall clock that was set back is right again', () => {
  const clock = new FakeClock();
  const lineup = new Lineup(true, clock, () => {});
  const hold = { tag: 1, due: clock.now() + 100, envelope: { unitOfOrder: 'a' } } as Hold;
  lineup.add(hold);
  clock.jump(-HOUR);
  clock.advance(5_000);
  expect(lineup.take()).toBeUndefined();
  clock.jump(HOUR);
  clock.advance(1_000);
  expect(lineup.take()).toBe(hold);
});

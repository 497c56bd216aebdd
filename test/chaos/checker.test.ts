import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { ownPostgres, sharedPostgres } from '../support/postgres.js';
import { check, checks } from './checker/check.js';
import type { Event } from './checker/events.js';
import { Forgery, plants } from './plants.js';
import { startCampaign } from './support.js';
import { isTrueWithin } from './waiting.js';

function canTakeEveryPlant(events: readonly Event[]) {
  try {
    for (const [, , plant] of plants) plant(new Forgery(events));
    return true;
  } catch {
    return false;
  }
}

const checksBrokenBy = ({ events }: Forgery) => [...new Set(check(events).map(({ check }) => check))];

describe('the checker', () => {
  it('imports nothing from outside its folder', () => {
    const folder = new URL('checker/', import.meta.url);
    const texts = readdirSync(folder).map((file) => readFileSync(new URL(file, folder), 'utf8'));
    const imports = texts.flatMap((text) =>
      [...text.matchAll(/(?:from |import\(?\s*)'(.*)'/g)].map(([, path]) => path),
    );
    expect(imports).toContain('./history.js');
    expect(imports.filter((path) => !/^\.\/[\w-]+\.js$/.test(path as string))).toEqual([]);
  });

  it('has a plant for each of its checks', () => {
    expect(new Set(plants.map(([name]) => name))).toEqual(new Set(Object.keys(checks)));
  });
});

describe.runIf(sharedPostgres)('the checker, on a real history', { timeout: 300_000 }, () => {
  let recording: Promise<Event[]> | undefined;

  /** Of the file store with no faults, which excuses nothing. The first test to ask records it. */
  async function realHistory() {
    recording ??= (async () => {
      const { rig, campaign } = await startCampaign('file', await ownPostgres());
      const row = { type: 'row', table: 'ledger', key: 'read at the end' } as Event;
      const isRichEnough = () => canTakeEveryPlant([...rig.history.read(), row]);
      return campaign.run(async () => void (await isTrueWithin(120_000, isRichEnough, 500)));
    })();
    return new Forgery(await recording);
  }

  it('finds nothing wrong', async () => {
    expect(check((await realHistory()).events)).toEqual([]);
  });

  it.each(plants)('reports as %s %s', async (name, _, plant) => {
    const forgery = await realHistory();
    const subject = plant(forgery);
    expect(check(forgery.events)).toContainEqual({ check: name, text: expect.stringContaining(subject) });
  });

  it.each([
    { canOverlap: true, commits: false, broken: [] },
    { canOverlap: true, commits: true, broken: ['duplicate'] },
    { canOverlap: false, commits: false, broken: ['duplicate'] },
  ])('finds $broken in a late run during a fault: canOverlap $canOverlap, commits $commits', async (given) => {
    const forgery = await realHistory();
    const { first } = forgery.find('jobs', 'fine');
    Object.assign(forgery.original.traits, { canOverlap: given.canOverlap });
    forgery.add({ type: 'fault', fault: 1, kind: 'freeze', target: 'app', isGentle: false });
    forgery.repeat({ ...first, committed: given.commits ? first.committed : undefined });
    expect(checksBrokenBy(forgery)).toEqual(given.broken);
  });

  describe("with RabbitMQ's limits", () => {
    async function historyAfter(faults: number) {
      const forgery = await realHistory();
      Object.assign(forgery.original.traits, { isAtomic: false, canOverlap: true });
      if (faults > 0) forgery.add({ type: 'fault', fault: 1, kind: 'cut', target: 'broker', isGentle: false });
      return forgery;
    }

    it.each([
      { faults: 0, broken: ['duplicate', 'order'] },
      { faults: 1, broken: [] },
    ])('finds $broken in an old order that comes again after $faults faults', async ({ faults, broken }) => {
      const forgery = await historyAfter(faults);
      forgery.repeat(forgery.successiveOrders()[0]);
      expect(checksBrokenBy(forgery)).toEqual(broken);
    });

    it.each(['placed.ledger', 'archive'])('excuses no repeat in %s', async (source) => {
      const forgery = await historyAfter(1);
      forgery.repeat(forgery.find(source, 'fine').first);
      expect(checksBrokenBy(forgery)).toContain('duplicate');
    });

    it('excuses no order that is first handled after its successor', async () => {
      const forgery = await historyAfter(1);
      const [first] = forgery.successiveOrders();
      for (const event of [first.start, first.end, first.committed] as Event[]) event.at += 600_000;
      expect(checksBrokenBy(forgery)).toContain('order');
    });
  });
});

import { setTimeout } from 'node:timers/promises';
import type { Campaign } from './campaign.js';
import type { Rig } from './rig.js';

const MiB = 1024 * 1024;
const SAMPLES = 60;
/** Faults that end no process, so that whatever a reconnection leaks adds up. */
const SURVIVABLE = ['cut', 'outage', 'stall and cut'];

/** What a figure may grow by and still be flat: a share of it, or else an amount. */
const TOLERANCES = {
  heap: { share: 0.05, amount: MiB },
  rss: { share: 0.1, amount: 0 },
  handles: { share: 0, amount: 8 },
  size: { share: 0.1, amount: MiB / 4 },
};

export interface Series {
  readonly subject: string;
  readonly measure: keyof typeof TOLERANCES;
  readonly values: number[];
}

/** Runs for `duration` ms, with a connection fault at every second sample. */
export async function soak(rig: Rig, campaign: Campaign, duration: number) {
  const all = new Map<string, Series>();
  const note = (subject: string, measure: Series['measure'], value: number) => {
    const series = all.get(subject + measure) ?? { subject, measure, values: [] };
    series.values.push(value);
    all.set(subject + measure, series);
  };
  const start = performance.now();
  for (let sample = 1; sample <= SAMPLES; sample++) {
    if (sample % 2 === 0) await campaign.inflict({ faults: 1, longest: 1_000, kinds: SURVIVABLE });
    await setTimeout(Math.max(start + (sample * duration) / SAMPLES - performance.now(), 0));
    for (const member of rig.members) {
      const figures = await member.ask('measure');
      for (const measure of ['heap', 'rss', 'handles'] as const) note(member.name, measure, figures[measure]);
    }
    if (!rig.setUp.hasStandby) note('archive', 'size', rig.disk.sizeOf('archive'));
    if (rig.setUp.store === 'file') note('store', 'size', rig.disk.sizeOf('store'));
    if (rig.setUp.store === 'postgres') note('store', 'size', await rig.databases.sizeOfStore());
  }
  return [...all.values()];
}

/** Compares the medians of the middle and the last third. The first is for warming up. */
export function trendOf({ measure, values }: Series) {
  const third = Math.floor(values.length / 3);
  const [middle, last] = [median(values.slice(third, 2 * third)), median(values.slice(2 * third))];
  const { share, amount } = TOLERANCES[measure];
  return { middle, last, isFlat: last - middle <= Math.max(middle * share, amount) };
}

export function median(values: readonly number[]) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] as number;
}

import type { Campaign } from './campaign.js';
import type { Violation } from './checker/check.js';
import type { Event } from './checker/events.js';
import { groupBy, History, isRequest, sightingsOf } from './checker/history.js';
import { median, type Series, trendOf } from './soak.js';

const SHOWN = 5;

const number = (value: number) => value.toLocaleString('en-US');

/** How much a history has put to the test. */
export function figuresOf(events: readonly Event[]) {
  const history = new History(events);
  const seen = history.messages.filter((message) => sightingsOf(message).length > 0);
  const runs = seen.flatMap(({ runs }) => runs);
  const parkedFor = groupBy(seen, ({ parkings }) => parkings[0]?.start.failure?.reason);
  const countOf = (reason: string) => parkedFor.get(reason)?.length ?? 0;
  return {
    messages: seen.length,
    rows: history.all('row').length,
    answers: history.all('resolved').filter(({ answer }) => answer).length,
    retries: runs.filter(({ end }) => end?.outcome === 'threw').length,
    declined: countOf('business'),
    invalid: countOf('invalid'),
    exhausted: countOf('error'),
    expired: countOf('expired'),
    'runs cut short': runs.filter(({ end }) => !end || end.outcome === 'aborted').length,
    'sends refused': history.all('rejected').filter(({ code }) => code === 'NOT_SENT' || code === 'STORE_FULL').length,
    'calls in doubt': history.all('rejected').filter(({ code }) => code === 'OUTCOME_UNKNOWN').length,
    repeats: seen.filter((each) => !isRequest(each) && each.runs.filter(({ committed }) => committed).length > 1)
      .length,
  };
}

export function describeCampaign(events: readonly Event[], { struck, missed }: Campaign) {
  const kinds = [...groupBy(struck.toSorted(), String)].map(([kind, { length }]) => `${length} ${kind}`);
  const figures = Object.entries(figuresOf(events)).map(([name, value]) => `${number(value)} ${name}`);
  const uncounted = missed.length > 0 ? [`not reached, and not counted: ${missed.join('; ')}`] : [];
  return [
    `${struck.length} faults: ${kinds.join(', ')}`,
    ...uncounted,
    figures.join(', '),
    ...describeRecoveries(events),
  ];
}

function describeRecoveries(events: readonly Event[]) {
  const history = new History(events);
  const ends = new Map(history.all('recovered').map(({ fault, at }) => [fault, at]));
  const spans = history.all('fault').map((each) => ({ ...each, took: (ends.get(each.fault) ?? each.at) - each.at }));
  const [slowest] = spans.toSorted((a, b) => b.took - a.took);
  if (!slowest) return [];
  const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;
  const usual = seconds(median(spans.map(({ took }) => took)));
  return [
    `from a fault to new messages flowing: median ${usual}, most ${seconds(slowest.took)} (fault ${slowest.fault}, ${slowest.kind})`,
  ];
}

export function describeViolations(violations: readonly Violation[]) {
  return [...groupBy(violations, ({ check }) => check)].flatMap(([check, all]) => [
    `VIOLATED ${check}, ${all.length} times:`,
    ...all.slice(0, SHOWN).map(({ text }) => `  ${text}`),
  ]);
}

export function describeSeries(series: Series) {
  const { middle, last, isFlat } = trendOf(series);
  const show = (value: number) => (series.measure === 'handles' ? value : `${(value / 2 ** 20).toFixed(1)} MiB`);
  return `${series.subject} ${series.measure}: ${show(middle)}, then ${show(last)}${isFlat ? '' : ': GROWING'}`;
}

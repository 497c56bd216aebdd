const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const calendar = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

export const NONE = '–';

export function number(value: number): string {
  return whole.format(value);
}

export function compact(value: number): string {
  return short.format(value);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function rate(perSecond: number): string {
  return number(perSecond >= 100 ? Math.round(perSecond) : Math.round(perSecond * 10) / 10);
}

export function size(bytes: number | undefined): string {
  if (bytes === undefined) return NONE;
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${rate(bytes / 1000 ** power)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

export function duration(ms: number | undefined): string {
  if (ms === undefined) return NONE;
  if (ms < 1_000) return `${ms < 10 ? rate(ms) : Math.round(ms)} ms`;
  if (ms < 60_000) return `${ms < 10_000 ? rate(ms / 1_000) : Math.floor(ms / 1_000)} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Math.floor(ms / 3_600_000)} h` : `${number(Math.floor(ms / 86_400_000))} days`;
}

export function ago(time: number): string {
  const age = Date.now() - time;
  return age < 2_000 ? 'just now' : `${duration(Math.floor(age / 1_000) * 1_000)} ago`;
}

export function timeOf(time: number): string {
  return clock.format(time);
}

/** Another program's message can carry a time that is no date. */
export function dateOf(time: number): string {
  return Number.isNaN(new Date(time).getTime()) ? String(time) : calendar.format(time);
}

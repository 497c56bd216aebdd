import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { useConsole } from '../data/context.js';
import type { Reading, Sample } from '../data/history.js';
import { POLL_EVERY } from '../data/live.js';
import { compact, NONE, rate, timeOf } from './format.js';
import { Card } from './frame.js';

interface Line {
  readonly field: keyof Reading;
  readonly label: string;
  /** The name of a CSS variable. */
  readonly colour: string;
}

interface Source {
  read(sample: Sample): Reading | undefined;
}

interface Props extends Source {
  readonly title: string;
  readonly unit: string;
  readonly lines: readonly Line[];
}

const DEPTH: readonly Line[] = [
  { field: 'waiting', label: 'Waiting', colour: '--line-a' },
  { field: 'pending', label: 'Pending', colour: '--line-b' },
];
const RATES: readonly Line[] = [
  { field: 'in', label: 'In', colour: '--line-c' },
  { field: 'out', label: 'Out', colour: '--line-a' },
];
const HEIGHT = 168;
const SHORTEST_SPAN = 60_000;
const GAP = 5 * POLL_EVERY;

export function Charts({ read }: Source): JSX.Element {
  return (
    <div class="pair">
      <Chart title="Depth" unit="messages" lines={DEPTH} read={read} />
      <Chart title="Rate" unit="per second" lines={RATES} read={read} />
    </div>
  );
}

function Chart({ title, unit, lines, read }: Props): JSX.Element {
  const { history } = useConsole();
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const [pointed, point] = useState<number | undefined>(undefined);
  // A line across the time that the tab was hidden would be made up.
  const points = history.flatMap((sample, index) => [
    ...(sample.time - (history[index - 1] ?? sample).time > GAP ? [{ time: sample.time - 1, reading: undefined }] : []),
    { time: sample.time, reading: read(sample) },
  ]);

  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    const made = new uPlot(optionsFor(lines, element.clientWidth, point), [[], [], []], element);
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    plot.current = made;
    return () => {
      sizes.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => {
    const values = lines.map(({ field }) => points.map(({ reading }) => reading?.[field] ?? null));
    plot.current?.setData([points.map(({ time }) => time), ...values]);
  }, [history, document.documentElement.dataset.theme]);

  const shown = points.at(pointed ?? -1);
  const legend = lines.map(({ field, label, colour }) => (
    <span key={field} class="legend">
      <i style={{ background: `var(${colour})` }} />
      {label} <b>{shown?.reading ? rate(shown.reading[field]) : NONE}</b>
    </span>
  ));
  return (
    <Card title={title} about={pointed !== undefined && shown ? `at ${timeOf(shown.time)}` : unit} actions={legend}>
      <div ref={holder} class="chart" role="img" aria-label={`${title} since this page was opened, up to 5 minutes`} />
    </Card>
  );
}

function optionsFor(lines: readonly Line[], width: number, point: (index: number | undefined) => void): uPlot.Options {
  const css = (name: string): string => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const axis = { stroke: () => css('--muted'), font: `11px ${css('--sans')}`, ticks: { show: false } };
  return {
    width,
    height: HEIGHT,
    ms: 1,
    padding: [10, 22, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    hooks: { setCursor: [({ cursor }) => point(cursor.idx ?? undefined)] },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const last = times[times.length - 1] ?? Date.now();
          return [Math.min(times[0] ?? last, last - SHORTEST_SPAN), last];
        },
      },
      y: { range: (_, __, most) => [0, Math.max((most ?? 0) * 1.1, 4)] },
    },
    axes: [
      { ...axis, size: 28, space: 90, grid: { show: false }, values: (_, times) => times.map(timeOf) },
      {
        ...axis,
        size: 48,
        space: 28,
        grid: { stroke: () => css('--hairline'), width: 1 },
        values: (_, values) => values.map(compact),
      },
    ],
    series: [
      {},
      ...lines.map(({ colour }, index) => ({
        stroke: () => css(colour),
        fill: index === 0 ? () => `${css(colour)}1c` : undefined,
        width: 1.75,
        pxAlign: 0,
        // A dot for the latest, which is all there is to draw at first.
        points: { show: true, size: 5, fill: () => css(colour), filter: ({ data }: uPlot) => [data[0].length - 1] },
      })),
    ],
  };
}

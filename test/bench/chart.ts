import { mediansOf, type Results } from './report.js';

const WORKLOADS = ['pipeline', 'drain', 'forward', 'request'];
const LABEL_WIDTH = 150;
const PANEL_WIDTH = 190;
const LONGEST_BAR = 130;
const LINE = 20;

function text(x: number, y: number, content: string, attributes = '') {
  return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}

/** A row of panels. They share one scale, so that bars can be compared across workloads. */
function panelsOf({ suite, entrants, comparisons }: Results, top: number) {
  const shown = comparisons.filter(({ workload }) => WORKLOADS.includes(workload));
  const rates = shown.map((comparison) => mediansOf(comparison, 'rate'));
  const highest = Math.max(...rates.flat().map((rate) => rate ?? 0));
  const yOf = (row: number) => top + (row + 1) * LINE;
  const bars = rates.flatMap((panel, column) =>
    panel.flatMap((rate, row) => {
      if (rate === undefined) return [];
      const x = LABEL_WIDTH + column * PANEL_WIDTH;
      const width = Math.max(Math.round((rate / highest) * LONGEST_BAR), 1);
      const fill = entrants[row]?.label.startsWith('beanpost') ? '#2f6f4f' : '#9aa5ad';
      const bar = `<rect x="${x}" y="${yOf(row) - 11}" width="${width}" height="14" fill="${fill}"/>`;
      return [bar, text(x + width + 4, yOf(row), Math.round(rate).toLocaleString('en-US'))];
    }),
  );
  return [
    text(8, top, suite, 'font-weight="bold"'),
    ...shown.map(({ workload }, column) =>
      text(LABEL_WIDTH + column * PANEL_WIDTH, top, workload, 'font-weight="bold"'),
    ),
    ...entrants.map(({ label }, row) => text(8, yOf(row), label)),
    ...bars,
  ];
}

export function chartOf(all: Results[]) {
  let top = LINE * 2.5;
  const shapes = all.flatMap((results) => {
    const panels = panelsOf(results, top);
    top += (results.entrants.length + 2) * LINE;
    return panels;
  });
  const size = `0 0 ${LABEL_WIDTH + WORKLOADS.length * PANEL_WIDTH} ${top - LINE}`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="${size}" font-family="sans-serif" font-size="12" fill="#222">`,
    '<title>Durable messages per second</title>',
    '<rect width="100%" height="100%" fill="#fff"/>',
    text(8, LINE, 'Durable messages per second. Longer is better.'),
    ...shapes,
    '</svg>\n',
  ].join('\n');
}

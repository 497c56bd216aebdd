import type { FlowNode } from './graph.js';

export const NODE = { width: 232, height: 50 };
const ROW = 84;
const GAP = 24;
/** Room at the right for the lines that lead back up. */
const LOOP = 64;

/** A node, or with none a place that is kept free for a line to pass through a row. */
interface Slot {
  readonly node?: FlowNode;
  readonly row: number;
  readonly above: Slot[];
  /** Of its middle. */
  x: number;
}

export interface Layout {
  readonly width: number;
  readonly height: number;
  readonly boxes: readonly { readonly node: FlowNode; readonly left: number; readonly top: number }[];
  readonly lines: readonly { readonly from: FlowNode; readonly to: FlowNode; readonly path: string }[];
}

/** Lays out one flow in rows, from the top down, with each node as near as it can be to those that feed it. */
export function layOut(nodes: readonly FlowNode[]): Layout {
  const rows = rowsOf(nodes);
  const slots = new Map([...rows].map(([node, row]): [FlowNode, Slot] => [node, { node, row, above: [], x: 0 }]));
  const routes = nodes.flatMap((from) =>
    from.next.map((to) => {
      const [start, end] = [slots.get(from), slots.get(to)] as [Slot, Slot];
      const stops = [start];
      for (let row = start.row + 1; row <= end.row; row++) {
        const stop = row === end.row ? end : { row, above: [], x: 0 };
        stop.above.push(stops.at(-1) as Slot);
        stops.push(stop);
      }
      return { from, to, start, end, stops };
    }),
  );
  const all = [...new Set([...slots.values(), ...routes.flatMap(({ stops }) => stops)])];
  const depth = Math.max(...rows.values()) + 1;
  for (let row = 0; row < depth; row++) spread(all.filter((slot) => slot.row === row));
  const left = Math.min(...all.map((slot) => slot.x - widthOf(slot) / 2));
  for (const slot of all) slot.x -= left;
  const right = Math.max(...all.map((slot) => slot.x + widthOf(slot) / 2));
  return {
    width: right + (routes.some(({ stops }) => stops.length === 1) ? LOOP : 0),
    height: (depth - 1) * ROW + NODE.height,
    boxes: [...slots]
      .map(([node, { x, row }]) => ({ node, left: x - NODE.width / 2, top: row * ROW }))
      .sort((a, b) => a.top - b.top || a.left - b.left),
    lines: routes.map(({ from, to, start, end, stops }) => ({
      from,
      to,
      path: stops.length > 1 ? pathDown(stops) : pathBack(start, end),
    })),
  };
}

/** Each node goes below all that feed it, but for the lines that close a circle. */
function rowsOf(nodes: readonly FlowNode[]): Map<FlowNode, number> {
  const fed = new Set(nodes.flatMap(({ next }) => next));
  const seen = new Set<FlowNode>();
  const order: FlowNode[] = [];
  const visit = (node: FlowNode): void => {
    if (seen.has(node)) return;
    seen.add(node);
    node.next.forEach(visit);
    order.unshift(node);
  };
  [...nodes.filter((node) => !fed.has(node)), ...nodes].forEach(visit);
  const rows = new Map(nodes.map((node) => [node, 0]));
  const placed = new Set<FlowNode>();
  for (const node of order) {
    placed.add(node);
    for (const next of node.next)
      if (!placed.has(next)) rows.set(next, Math.max(rows.get(next) ?? 0, (rows.get(node) ?? 0) + 1));
  }
  return rows;
}

function widthOf({ node }: Slot): number {
  return node ? NODE.width : 0;
}

/** Slots that would overlap form a block, which is centred on where its members want to be. */
function spread(row: readonly Slot[]): void {
  const mean = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0) / (values.length || 1);
  const wish = (slot: Slot): number => mean(slot.above.map(({ x }) => x));
  const place = (block: readonly Slot[]): void => {
    let edge = 0;
    for (const slot of block) {
      slot.x = edge + widthOf(slot) / 2;
      edge += widthOf(slot) + GAP;
    }
    const shift = mean(block.map((slot) => wish(slot) - slot.x));
    for (const slot of block) slot.x += shift;
  };
  const overlap = (a?: Slot, b?: Slot): boolean => !!a && !!b && b.x - a.x < (widthOf(a) + widthOf(b)) / 2 + GAP;
  const blocks: Slot[][] = [];
  for (const slot of row.toSorted((a, b) => wish(a) - wish(b))) {
    const block = [slot];
    for (place(block); overlap(blocks.at(-1)?.at(-1), block[0]); place(block)) block.unshift(...(blocks.pop() ?? []));
    blocks.push(block);
  }
}

function pathDown(stops: readonly Slot[]): string {
  const steps = stops.slice(1).map(({ x, row, node }, index) => {
    const top = row * ROW;
    const bend = top - (ROW - NODE.height) / 2 - 3;
    const before = (stops[index] as Slot).x;
    return `C${before} ${bend} ${x} ${bend - 4} ${x} ${top - 7}V${node ? top - 1 : top + NODE.height}`;
  });
  const { x, row } = stops[0] as Slot;
  return `M${x} ${row * ROW + NODE.height}${steps.join('')}`;
}

function pathBack(start: Slot, end: Slot): string {
  const side = ({ x, row }: Slot): [number, number] => [x + NODE.width / 2, row * ROW + NODE.height / 2];
  const [[x1, y1], [x2, y2]] = [side(start), side(end)];
  const far = Math.max(x1, x2) + LOOP;
  return `M${x1} ${y1}C${far} ${y1} ${far} ${y2} ${x2 + 1} ${y2}`;
}

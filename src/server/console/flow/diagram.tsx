import type { JSX } from 'preact';
import { useId, useMemo, useState } from 'preact/hooks';
import { Icon } from '../ui/icons.js';
import type { FlowNode } from './graph.js';
import { layOut, NODE } from './layout.js';

/** The nodes are links over a drawing of the lines, so that they take the keyboard and clip long names. */
export function Diagram({ nodes }: { readonly nodes: readonly FlowNode[] }): JSX.Element {
  const { width, height, boxes, lines } = useMemo(() => layOut(nodes), [nodes]);
  const [pointed, point] = useState<string | undefined>(undefined);
  const arrowId = useId();
  const classOf = (from: FlowNode, to: FlowNode): string => {
    const kind = to.icon === 'warning' ? 'failing' : from.isActive ? 'active' : 'idle';
    return pointed === undefined || pointed === from.key || pointed === to.key ? kind : `${kind} aside`;
  };
  return (
    <div class="diagram" style={{ width: `${width}px`, height: `${height}px` }}>
      <svg class="lines" width={width} height={height} aria-hidden="true">
        <marker
          id={arrowId}
          markerUnits="userSpaceOnUse"
          markerWidth="8"
          markerHeight="8"
          refX="6"
          refY="4"
          orient="auto"
        >
          <polygon points="0,0.5 7,4 0,7.5" />
        </marker>
        {lines.map(({ from, to, path }) => (
          <path key={`${from.key}\n${to.key}`} d={path} class={classOf(from, to)} marker-end={`url(#${arrowId})`} />
        ))}
      </svg>
      {boxes.map(({ node: { key, icon, name, note, href, tone, next }, left, top }) => (
        <a
          key={key}
          href={href}
          title={name}
          class={`node ${icon === 'bean' || icon === 'bridge' ? 'worker' : ''} ${tone ?? ''}`}
          style={{ left: `${left}px`, top: `${top}px`, width: `${NODE.width}px`, height: `${NODE.height}px` }}
          onPointerEnter={() => point(key)}
          onPointerLeave={() => point(undefined)}
          onFocus={() => point(key)}
          onBlur={() => point(undefined)}
        >
          <Icon name={icon} />
          <strong class="clip">{name}</strong>
          <span class="clip about">{note}</span>
          {next.length > 0 && <span class="unseen">leads to {next.map((each) => each.name).join(', ')}</span>}
        </a>
      ))}
    </div>
  );
}

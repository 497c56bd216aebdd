import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { useConsole } from '../data/context.js';
import { Diagram } from '../flow/diagram.js';
import { flowsOf } from '../flow/graph.js';
import { useFilter } from '../ui/filter.js';
import { PageHead } from '../ui/frame.js';
import { Icon, type IconName } from '../ui/icons.js';
import { usePaged } from '../ui/paging.js';
import { Empty } from '../ui/states.js';

const KEY: readonly (readonly [IconName, string])[] = [
  ['queue', 'Queue'],
  ['topic', 'Topic'],
  ['subscription', 'Subscription'],
  ['bean', 'Bean'],
  ['bridge', 'Bridge'],
  ['warning', 'Parked'],
];

export function FlowPage(): JSX.Element {
  const filter = useFilter('Filter flows');
  const flows = flowsOf(useConsole().overview).filter((nodes) => nodes.some(({ name }) => filter.fits(name)));
  const [shown, pager] = usePaged(flows, 12, filter.text);
  const canvas = useRef<HTMLDivElement>(null);
  // A picture that is wider than the window would otherwise start at an empty corner.
  useLayoutEffect(() => {
    canvas.current?.querySelector('a')?.scrollIntoView({ block: 'nearest', inline: 'center' });
  }, [shown[0]?.[0]?.key]);
  return (
    <>
      <PageHead
        title="Flow"
        about="How messages move through this process. A bean's outputs appear once it has sent to them."
        actions={filter.input}
      />
      <div class="card">
        <div class="card-head">
          {KEY.map(([icon, label]) => (
            <span key={icon} class="legend">
              <Icon name={icon} />
              {label}
            </span>
          ))}
        </div>
        {shown.length > 0 ? (
          <div ref={canvas} class="canvas">
            {shown.map((nodes) => (
              <Diagram key={nodes[0]?.key} nodes={nodes} />
            ))}
          </div>
        ) : (
          <Empty title="No flow to draw">
            {filter.text ? 'Nothing in a flow has that name.' : 'This process has no bean, bridge or subscription.'}
          </Empty>
        )}
        {pager}
      </div>
    </>
  );
}

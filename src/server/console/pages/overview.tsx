import type { JSX } from 'preact';
import type { ProviderStatus } from '../../../admin/overview.js';
import { useConsole } from '../data/context.js';
import type { Sample } from '../data/history.js';
import { Charts } from '../ui/charts.js';
import { counted, duration, NONE, number, rate, size } from '../ui/format.js';
import { type Figure, Figures, PageHead } from '../ui/frame.js';
import { Notice } from '../ui/states.js';
import { BeanTable, HandlerTable } from './beans.js';
import { DestinationTable } from './destinations.js';
import { BridgeTable, ProviderTable } from './providers.js';

export function OverviewPage(): JSX.Element {
  const { overview, history } = useConsole();
  const { health, providers, destinations, beans, bridges } = overview;
  const { all } = history.at(-1) as Sample;
  const ages = destinations.flatMap(({ isParking, current, oldestAge }) =>
    isParking || current === 0 ? [] : (oldestAge ?? []),
  );
  const running = beans.reduce((sum, { handlers }) => sum + handlers.length, 0);
  const figures: Figure[] = [
    {
      label: 'Waiting',
      value: number(all.waiting),
      note: ages.length > 0 ? `oldest ${duration(Math.max(...ages))}` : 'for a consumer',
    },
    { label: 'Pending', value: number(all.pending), note: `${counted(running, 'handler')} running` },
    { label: 'Throughput', value: `${rate(all.out)}/s`, note: `${rate(all.in)}/s arriving` },
    {
      label: 'Parked',
      value: number(all.parked),
      note: all.parked > 0 ? <a href="#/failures">See why</a> : 'failed or expired',
      isBad: all.parked > 0,
    },
    storeFigure(providers),
  ];
  const parts = [counted(destinations.length, 'destination'), counted(beans.length, 'bean')];
  if (bridges.length > 0) parts.push(counted(bridges.length, 'bridge'));
  return (
    <>
      <PageHead title="Overview" about={parts.join(' · ')} />
      {health.status !== 'up' && (
        <Notice tone={health.status === 'down' ? 'bad' : 'warn'} title={`The app is ${health.status}`}>
          <ul>
            {health.problems.map((problem) => (
              <li key={problem}>{problem}</li>
            ))}
          </ul>
        </Notice>
      )}
      <Figures figures={figures} />
      <Charts read={(sample) => sample.all} />
      <DestinationTable pageSize={10} isBrief />
      <BeanTable pageSize={10} />
      {bridges.length > 0 && <BridgeTable />}
      <ProviderTable />
      {beans.length > 0 && <HandlerTable pageSize={5} />}
    </>
  );
}

function storeFigure(providers: readonly ProviderStatus[]): Figure {
  const storage = providers.find((each) => each.storage)?.storage;
  if (!storage) return { label: 'Store', value: NONE, note: 'size not reported' };
  const note = storage.free === undefined ? 'free space not reported' : `${size(storage.free)} free on disk`;
  return { label: 'Store', value: size(storage.size), note };
}

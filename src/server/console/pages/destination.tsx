import type { JSX } from 'preact';
import { useRef } from 'preact/hooks';
import type { DestinationStatus } from '../../../admin/overview.js';
import { useConsole } from '../data/context.js';
import { keyOf } from '../data/history.js';
import type { Route } from '../data/route.js';
import { Browser } from '../messages/browser.js';
import { ImportDialog } from '../messages/files.js';
import { SendDialog } from '../messages/send-dialog.js';
import { Charts } from '../ui/charts.js';
import { counted, duration, number, rate, size } from '../ui/format.js';
import { Card, Figures, PageHead } from '../ui/frame.js';
import { PauseBadges, PlaceLink } from '../ui/place.js';
import { Empty } from '../ui/states.js';
import { PauseDialog, ResumeButton } from './pause-controls.js';

interface Props {
  readonly destination: DestinationStatus;
}

export function DestinationPage({ route }: { readonly route: Route }): JSX.Element {
  const { destinations } = useConsole().overview;
  // It leaves the list while its provider is down, and the page must not be lost with it.
  const last = useRef<DestinationStatus | undefined>(undefined);
  const listed = destinations.find(
    ({ name, provider }) => name === route.name && provider === (route.provider ?? provider),
  );
  const destination = listed ?? last.current;
  last.current = destination;
  if (!destination) {
    return (
      <>
        <PageHead title={route.name ?? ''} />
        <Empty title="This destination is not listed">
          It has had no message yet, it was deleted, or its provider cannot be reached.
        </Empty>
      </>
    );
  }
  const { name, kind, isParking, provider } = destination;
  const about = (
    <>
      <span>
        {isParking ? 'Parked messages' : kind.replace(/^./, (first) => first.toUpperCase())} on {provider}
      </span>
      <PauseBadges destination={destination} />
      {!listed && <span class="badge bad">no longer listed</span>}
    </>
  );
  return (
    <>
      <PageHead title={name} about={about} actions={<Controls destination={destination} />} />
      <Counts destination={destination} />
      {!isParking && <Charts read={({ each }) => each.get(keyOf(destination))} />}
      {kind === 'topic' ? (
        <Subscriptions destination={destination} />
      ) : (
        <Browser key={route.cause} destination={destination} cause={route.cause} />
      )}
    </>
  );
}

function Controls({ destination }: Props): JSX.Element {
  const { rights, open } = useConsole();
  const [canManage, canSend] = [rights.has('manage', destination.name), rights.has('send', destination.name)];
  return (
    <>
      {canManage && destination.paused.length > 0 && <ResumeButton destination={destination} />}
      {canManage && (
        <button type="button" onClick={() => open(<PauseDialog destination={destination} />)}>
          Pause…
        </button>
      )}
      {canSend && (
        <button type="button" onClick={() => open(<ImportDialog place={destination} />)}>
          Import…
        </button>
      )}
      {canSend && destination.kind !== 'subscription' && !destination.isParking && (
        <button type="button" class="primary" onClick={() => open(<SendDialog place={destination} />)}>
          Send a message…
        </button>
      )}
    </>
  );
}

function Counts({ destination }: Props): JSX.Element {
  const { current, pending, total, rates, oldestAge, bytes, consumers } = destination;
  const figures = [
    { label: 'Waiting', value: number(current), note: `for ${counted(consumers, 'consumer')}` },
    { label: 'Pending', value: number(pending), note: 'running or delayed' },
    { label: 'Throughput', value: `${rate(rates.out)}/s`, note: `${rate(rates.in)}/s arriving` },
    { label: 'Oldest', value: duration(oldestAge), note: 'since it was sent' },
    { label: 'Size', value: size(bytes), note: `${counted(total, 'message')} since start` },
  ];
  return <Figures figures={figures} />;
}

function Subscriptions({ destination: { subscriptions, provider } }: Props): JSX.Element {
  return (
    <Card title="Subscriptions" about="a topic's messages wait in these">
      {subscriptions.length > 0 ? (
        <ul class="rows">
          {subscriptions.map((name) => (
            <li key={name}>
              <PlaceLink place={{ name, provider }} />
            </li>
          ))}
        </ul>
      ) : (
        <Empty title="No subscription that this app knows">A message that no subscription takes is dropped.</Empty>
      )}
    </Card>
  );
}

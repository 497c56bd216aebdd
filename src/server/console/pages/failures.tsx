import type { JSX } from 'preact';
import type { FailureGroup, FailureReport } from '../../../admin/failures.js';
import type { DestinationStatus } from '../../../admin/overview.js';
import { addressOf } from '../data/api.js';
import { useConsole, useReach } from '../data/context.js';
import { keyOf } from '../data/history.js';
import { useLoaded } from '../data/loaded.js';
import { hrefTo } from '../data/route.js';
import { DeleteDialog, ReplayDialog } from '../messages/changes.js';
import { ErrorLine, Reason, Stack } from '../messages/failure.js';
import { LookGate, ReachNotice } from '../messages/look-gate.js';
import { ago, counted, number } from '../ui/format.js';
import { Card, PageHead } from '../ui/frame.js';
import { usePaged } from '../ui/paging.js';
import { Closed, Empty, Fault, Loading } from '../ui/states.js';

interface Props {
  readonly destination: DestinationStatus;
}

/** Grouping reads every message, so it follows the count only while that is cheap. */
const MOST_FOLLOWED_BYTES = 1_000_000;

export function FailuresPage(): JSX.Element {
  const { overview, rights } = useConsole();
  const { destinations, providers } = overview;
  const holding = destinations.filter(({ isParking, kind, current }) => isParking && kind !== 'topic' && current > 0);
  const [shown, pager] = usePaged(holding, 10);
  const reach = providers.find(({ name, reach }) => reach && shown.some(({ provider }) => provider === name))?.reach;
  return (
    <>
      <PageHead title="Failures" about="Messages that failed for good or expired, grouped by cause." />
      <ReachNotice reach={reach} />
      {shown.map((destination) => (
        <Card
          key={keyOf(destination)}
          title={destination.name}
          about={counted(destination.current, 'message')}
          actions={<a href={hrefTo(destination)}>Browse all</a>}
        >
          {rights.has('browse', destination.name) ? (
            <LookGate destination={destination}>
              <Groups destination={destination} />
            </LookGate>
          ) : (
            <Closed name={destination.name} />
          )}
        </Card>
      ))}
      {pager}
      {holding.length === 0 && (
        <div class="card">
          <Empty title="Nothing is parked">A message that fails for good, or expires, is kept and shown here.</Empty>
        </div>
      )}
    </>
  );
}

function Groups({ destination }: Props): JSX.Element {
  const { api, revision } = useConsole();
  const { current, bytes = Number.POSITIVE_INFINITY } = destination;
  const isFollowed = useReach(destination) === undefined && bytes < MOST_FOLLOWED_BYTES;
  const { value, error, isLoading, reload } = useLoaded(
    (signal) => api.get<FailureReport>(addressOf(destination, 'failures'), {}, signal),
    [revision, isFollowed && current],
  );
  const [shown, pager] = usePaged(value?.groups ?? [], 10);
  if (!value && !error) return <Loading>Grouping by cause…</Loading>;
  const isPartial = value !== undefined && !isFollowed && value.examined < current;
  return (
    <>
      <Fault error={error} />
      {shown.map((group) => (
        <Group key={group.cause} destination={destination} group={group} isPartial={isPartial} />
      ))}
      {value?.groups.length === 0 && <Empty title="No message here has a recorded failure" />}
      {pager}
      {(error || !isFollowed) && (
        <div class="pager">
          <span>{isPartial && `These are the causes of the oldest ${number(value.examined)}.`}</span>
          <button type="button" aria-disabled={isLoading} onClick={reload}>
            Look again
          </button>
        </div>
      )}
    </>
  );
}

function Group({ destination, group, isPartial }: Props & { group: FailureGroup; isPartial: boolean }): JSX.Element {
  const { rights, open } = useConsole();
  const { cause, reason, origin, error, count, first, last } = group;
  const words = `every message that failed with this cause (${isPartial ? 'at least ' : ''}${number(count)} now)`;
  const scope = { place: destination, selection: { cause }, words };
  return (
    <article class="group" aria-label={error.message}>
      <p class="group-count">
        {number(count)}
        {isPartial && '+'}
      </p>
      <div class="group-cause">
        <ErrorLine error={error} />
        <p class="about">
          <Reason reason={reason} />
          <span>
            in {origin} · last {ago(last)}
            {count > 1 && ` · first ${ago(first)}`}
          </span>
        </p>
        <Stack error={error} />
      </div>
      <div class="actions">
        <a class="button" href={hrefTo(destination, cause)}>
          Show messages
        </a>
        {rights.has('manage', destination.name) && (
          <>
            <button type="button" onClick={() => open(<ReplayDialog {...scope} />)}>
              Replay all…
            </button>
            <button type="button" onClick={() => open(<DeleteDialog {...scope} />)}>
              Delete all…
            </button>
          </>
        )}
      </div>
    </article>
  );
}

import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Rights } from '../rights.js';
import type { Api } from './data/api.js';
import { ConsoleContext } from './data/context.js';
import { useLive } from './data/live.js';
import { type Route, useRoute } from './data/route.js';
import type { Theme } from './data/theme.js';
import { BeansPage } from './pages/beans.js';
import { ConnectionsPage } from './pages/connections.js';
import { DestinationPage } from './pages/destination.js';
import { DestinationsPage } from './pages/destinations.js';
import { FailuresPage } from './pages/failures.js';
import { FlowPage } from './pages/flow.js';
import { LicencesPage } from './pages/licences.js';
import { OverviewPage } from './pages/overview.js';
import { Sidebar } from './sidebar.js';
import { useDialogs } from './ui/dialog.js';
import { timeOf } from './ui/format.js';
import { Empty, Loading, Notice } from './ui/states.js';

interface Props {
  readonly api: Api;
  readonly theme: Theme;
  signOut(wasRefused: boolean): void;
}

const TOAST_LIFE = 6_000;

/** What a signed-in user sees around every page. */
export function Shell({ api, theme, signOut }: Props): JSX.Element {
  const route = useRoute();
  const [change, setChange] = useState({ revision: 0, report: '' });
  const { overview, history, error } = useLive(api, change.revision, () => signOut(true));
  const main = useRef<HTMLElement>(null);
  const view = `${route.page}\n${route.provider}\n${route.name}`;
  const { open, dialogs } = useDialogs(view);

  useEffect(() => {
    const timer = setTimeout(() => setChange((now) => ({ ...now, report: '' })), TOAST_LIFE);
    return () => clearTimeout(timer);
  }, [change.revision]);
  useEffect(() => {
    // A change of page is otherwise silent for a screen reader, and leaves the keyboard in the navigation.
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [view]);

  const lastHeard = history.at(-1);
  const disconnected = error && (
    <Notice tone="bad" title="Disconnected" isAlert>
      {error.message} {lastHeard && `These figures are from ${timeOf(lastHeard.time)}.`} Trying again…
    </Notice>
  );
  if (!overview) return <main class="alone">{disconnected ?? <Loading>Connecting…</Loading>}</main>;

  const changed = (report: string): void => setChange(({ revision }) => ({ revision: revision + 1, report }));
  const unreachable = overview.providers.flatMap(({ name, connection }) => (connection === 'down' ? name : []));
  const rights = new Rights(overview.user.name, [overview.user.rights]);
  return (
    <ConsoleContext.Provider value={{ api, overview, history, rights, revision: change.revision, changed, open }}>
      <div class="shell">
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <Sidebar page={route.page} isConnected={!error} theme={theme} signOut={() => signOut(false)} />
        <main ref={main} tabIndex={-1}>
          {disconnected}
          {unreachable.length > 0 && (
            <Notice tone="bad" title={`No connection to ${unreachable.join(', ')}`}>
              Destinations and failures there are left out until it is back.
            </Notice>
          )}
          <Page key={view} route={route} />
        </main>
      </div>
      {dialogs}
      <div class="toast" role="status">
        {change.report && <p>{change.report}</p>}
      </div>
    </ConsoleContext.Provider>
  );
}

function Page({ route }: { readonly route: Route }): JSX.Element {
  switch (route.page) {
    case '':
      return <OverviewPage />;
    case 'flow':
      return <FlowPage />;
    case 'destinations':
      return route.name === undefined ? <DestinationsPage /> : <DestinationPage route={route} />;
    case 'beans':
      return <BeansPage name={route.name} />;
    case 'failures':
      return <FailuresPage />;
    case 'connections':
      return <ConnectionsPage />;
    case 'licences':
      return <LicencesPage />;
    default:
      return (
        <Empty title="There is no such page">
          <a href="#/">Go to the overview</a>
        </Empty>
      );
  }
}

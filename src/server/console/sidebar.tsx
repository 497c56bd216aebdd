import type { JSX } from 'preact';
import { useConsole } from './data/context.js';
import type { Theme } from './data/theme.js';
import { compact } from './ui/format.js';
import { Brand, Icon, type IconName } from './ui/icons.js';

interface Props {
  readonly page: string;
  readonly isConnected: boolean;
  readonly theme: Theme;
  signOut(): void;
}

const LINKS: readonly (readonly [page: string, label: string, icon: IconName])[] = [
  ['', 'Overview', 'overview'],
  ['flow', 'Flow', 'flow'],
  ['destinations', 'Destinations', 'queue'],
  ['beans', 'Beans', 'bean'],
  ['failures', 'Failures', 'warning'],
  ['connections', 'Connections', 'plug'],
];
const HEALTH = { up: ['good', 'Healthy'], degraded: ['warn', 'Degraded'], down: ['bad', 'Down'] } as const;

export function Sidebar({ page, isConnected, theme, signOut }: Props): JSX.Element {
  const { overview, history } = useConsole();
  const { user, health } = overview;
  const parked = history.at(-1)?.all.parked ?? 0;
  const [tone, status] = isConnected ? HEALTH[health.status] : ['bad', 'No connection'];
  const themeLabel = `Switch to the ${theme.isDark ? 'light' : 'dark'} theme`;
  return (
    <header class="sidebar">
      <Brand />
      <nav aria-label="Pages">
        {LINKS.filter(([to]) => to !== 'connections' || overview.connections).map(([to, label, icon]) => (
          <a key={to} href={`#/${to}`} aria-current={to === page ? 'page' : undefined}>
            <Icon name={icon} />
            {label}
            {to === 'failures' && parked > 0 && <span class="badge bad">{compact(parked)}</span>}
          </a>
        ))}
      </nav>
      <div class="sidebar-foot">
        <p class="health">
          <span class={`state ${tone}`}>{status}</span>
          <a href="#/licences">Licences</a>
        </p>
        <div class="account">
          <span class="clip">{user.name === user.role ? user.name : `${user.name} (${user.role})`}</span>
          <button type="button" class="icon-only" aria-label={themeLabel} title={themeLabel} onClick={theme.toggle}>
            <Icon name={theme.isDark ? 'sun' : 'moon'} />
          </button>
          <button type="button" class="icon-only" aria-label="Sign out" title="Sign out" onClick={signOut}>
            <Icon name="leave" />
          </button>
        </div>
      </div>
    </header>
  );
}

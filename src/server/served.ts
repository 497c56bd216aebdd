import type { Logger } from 'pino';
import type { Admin } from '../admin/admin.js';
import type { ConnectionStatus } from '../admin/connections.js';
import type { DestinationStatus, ProviderStatus } from '../admin/overview.js';
import type { BridgeStatus } from '../bridge/running-bridge.js';
import type { BeanStatus } from '../container/bean-status.js';
import type { Messaging } from '../session/messaging.js';
import type { User } from './access.js';
import type { Role } from './rights.js';

/** What the HTTP side needs of an app. */
export interface Served {
  readonly admin: Admin;
  readonly log: Logger;
  /** Throws until the app can send. */
  messaging(): Messaging;
  health(): { readonly status: 'up' | 'degraded' | 'down'; readonly problems: readonly string[] };
  asyncapi(): object;
}

/** The answer to `GET /api/overview`. */
export interface OverviewAnswer {
  readonly user: Pick<User, 'name' | 'role'> & { readonly rights: Role };
  readonly health: ReturnType<Served['health']>;
  readonly providers: readonly ProviderStatus[];
  readonly destinations: readonly DestinationStatus[];
  readonly beans: readonly BeanStatus[];
  readonly bridges: readonly BridgeStatus[];
  /** Absent unless the app serves its broker, and the user may browse everything. */
  readonly connections?: readonly ConnectionStatus[] | undefined;
}

import type { BridgeStatus } from '../bridge/running-bridge.js';
import type { Dispatcher } from '../container/dispatcher.js';
import type { Link } from '../session/link.js';

export interface AppHealth {
  /**
   * - `up`: it can send, and every bean and bridge is consuming.
   * - `degraded`: only a bridge or, by its breaker, a bean is held up, so its messages are waiting.
   * - `down`: it is not running, cannot send, or has a bean that is not consuming.
   */
  readonly status: 'up' | 'degraded' | 'down';
  /** One sentence for each thing that is wrong. */
  readonly problems: readonly string[];
}

export const NOT_RUNNING: AppHealth = { status: 'down', problems: ['the app is not running'] };

export function healthOf(
  links: readonly Link[],
  bridges: readonly BridgeStatus[],
  beans: readonly Dispatcher[],
): AppHealth {
  const faults = links.filter((link) => link.isEssential).flatMap((link) => link.provider.health().problems);
  const delays = bridges.flatMap(({ name, problem }) =>
    problem === undefined ? [] : [`bridge from ${name}: ${problem}`],
  );
  for (const { bean, breaker } of beans)
    if (breaker.outage) delays.push(`bean ${bean.name} is suspended: ${breaker.outage.error.message}`);
  return {
    status: faults.length > 0 ? 'down' : delays.length > 0 ? 'degraded' : 'up',
    problems: [...faults, ...delays],
  };
}

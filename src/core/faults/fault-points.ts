import { writeSync } from 'node:fs';
import type { Logger } from 'pino';
import type { Clock } from '../clock.js';
import { BeanpostError, type ErrorCode } from '../errors.js';
import type { InjectedFault } from './fault.js';
import type { FaultPoint } from './fault-options.js';

/** What is left for a point to do once a fault has fired there. */
export type Firing =
  | { readonly action: 'throw' | 'drop'; failure(code: ErrorCode): Error }
  | { readonly action: 'pause'; readonly released: Promise<void> };

/** How one point fails. */
export interface Site {
  readonly code: ErrorCode;
  /** Cuts the connection. Where there is none to cut, the step fails as it would for want of one. */
  readonly drop?: (() => void) | undefined;
}

/** The running app's side of its faults: each point asks here whether one fires. */
export class FaultPoints {
  private mayPause = true;

  constructor(
    private readonly faults: ReadonlySet<InjectedFault>,
    private readonly environment: { readonly clock: Clock; readonly log: Logger },
    /** Every firing is also written to standard error, whatever the logger does. */
    private readonly isLoud: boolean,
  ) {}

  watches(point: FaultPoint, destinations: readonly string[]): boolean {
    return [...this.faults].some((fault) => fault.watches(point, destinations));
  }

  /** Counts a call. Of the faults that pick it, the first injected fires. A kill does not return. */
  meet(point: FaultPoint, destinations: readonly string[] = []): Firing | undefined {
    if (this.faults.size === 0) return undefined;
    const [fault] = [...this.faults].filter(
      (each) => each.watches(point, destinations) && (this.mayPause || each.action !== 'pause') && each.picks(),
    );
    if (!fault) return undefined;
    const { action, calls: call, plan } = fault;
    const destination = plan.destination ?? destinations[0];
    fault.fire();
    this.environment.log.warn({ point, action, call, destination }, 'fault injected');
    if (this.isLoud || action === 'kill')
      shout(`fault injected: ${point}:${action} call=${call}${destination ? ` destination=${destination}` : ''}`);
    if (action === 'kill') return void process.kill(process.pid, 'SIGKILL');
    if (action === 'pause') return { action, released: fault.pause(this.environment.clock) };
    return { action, failure: (code) => plan.error ?? new BeanpostError(code, `A fault was injected at "${point}".`) };
  }

  /** Resolves once the step may go on. */
  pass(point: FaultPoint, site: Site): Promise<void> {
    return undergo(this.meet(point), site);
  }

  /** An app that is stopping waits for no pause. */
  endPauses(): void {
    this.mayPause = false;
    for (const fault of this.faults) fault.release();
  }
}

export async function undergo(firing: Firing | undefined, { code, drop }: Site): Promise<void> {
  if (!firing) return;
  if (firing.action === 'pause') await firing.released;
  else if (firing.action === 'drop' && drop) drop();
  else throw firing.failure(code);
}

/** Written before it returns, so that a kill cannot lose it. */
export function shout(text: string): void {
  const line = `beanpost: ${text}\n`;
  try {
    writeSync(2, line);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EAGAIN') process.stderr.write(line);
  }
}

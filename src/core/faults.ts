import type { Logger } from 'pino';
import type { Clock } from './clock.js';
import { BeanpostError } from './errors.js';
import { type Fault, InjectedFault } from './faults/fault.js';
import {
  type FaultAction,
  type FaultOptions,
  type FaultPlan,
  type FaultPoint,
  planFault,
} from './faults/fault-options.js';
import { FaultPoints, shout } from './faults/fault-points.js';
import { describeFault, FAULTS_VARIABLE, parseFaults } from './faults/fault-text.js';

export type { Fault, FaultAction, FaultOptions, FaultPoint };

/** Makes one app fail on purpose, at named points. */
export class Faults {
  private readonly injected = new Set<InjectedFault>();
  private isTooLate = false;

  /** Faults for an app that has started without its points, which refuse each injection. */
  static tooLate(): Faults {
    const faults = new Faults();
    faults.isTooLate = true;
    return faults;
  }

  /** For an app that is starting. Adds the faults of the variable. With none from either side, the app gets no points. */
  static attach(given: Faults | undefined, environment: { clock: Clock; log: Logger }): FaultPoints | undefined {
    const plans = parseFaults(process.env[FAULTS_VARIABLE] ?? '');
    if (!given && plans.length === 0) return undefined;
    const faults = given ?? new Faults();
    const points = new FaultPoints(faults.injected, environment);
    if (plans.length === 0) return points;
    for (const plan of plans) faults.add(plan);
    const warning = `FAULT INJECTION IS ON, and this app will fail on purpose. Unset ${FAULTS_VARIABLE} to turn it off.`;
    environment.log.warn({ faults: plans.map(describeFault) }, warning);
    shout(`${warning} Faults: ${plans.map(describeFault).join('; ')}`);
    points.isLoud = true;
    return points;
  }

  /** Those that have not been removed, in the order of their injection. */
  get all(): Fault[] {
    return [...this.injected];
  }

  /** With no options, it fires once, at the next call. */
  inject(point: FaultPoint, action: FaultAction, options: FaultOptions = {}): Fault {
    if (!this.isTooLate) return this.add(planFault('inject()', point, action, options));
    throw new BeanpostError(
      'UNSUPPORTED',
      'This app started without fault points. Take its faults before start(), as in: const { faults } = app.',
    );
  }

  /** Removes every fault. */
  clear(): void {
    for (const fault of this.injected) fault.remove();
  }

  private add(plan: FaultPlan): Fault {
    const fault: InjectedFault = new InjectedFault(plan, () => this.injected.delete(fault));
    this.injected.add(fault);
    return fault;
  }
}

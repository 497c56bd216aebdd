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
  private fromVariable: string[] | undefined;
  private isTooLate = false;

  /** Faults for an app that has started without its points, which refuse each injection. */
  static tooLate(): Faults {
    const faults = new Faults();
    faults.isTooLate = true;
    return faults;
  }

  /** For an app that is starting: its own faults with those of the variable, if it has either. */
  static withVariable(own: Faults | undefined): Faults | undefined {
    const plans = parseFaults(process.env[FAULTS_VARIABLE] ?? '');
    if (plans.length === 0) return own;
    const faults = own ?? new Faults();
    for (const plan of plans) faults.add(plan);
    faults.fromVariable = plans.map(describeFault);
    return faults;
  }

  /** Gives an app its points, and announces the faults of the variable. */
  static attach(faults: Faults, environment: { clock: Clock; log: Logger }): FaultPoints {
    const fromVariable = faults.fromVariable;
    if (fromVariable) {
      const warning = `FAULT INJECTION IS ON, and this app will fail on purpose. Unset ${FAULTS_VARIABLE} to turn it off.`;
      environment.log.warn({ faults: fromVariable }, warning);
      shout(`${warning} Faults: ${fromVariable.join('; ')}`);
    }
    return new FaultPoints(faults.injected, environment, fromVariable !== undefined);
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

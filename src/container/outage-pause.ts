import type { Logger } from 'pino';
import { describeError } from '../core/failure.js';
import type { Pauses } from '../provider/pauses.js';

/** The pause of production that a breaker sets and lifts. An operator's own pause is apart from it. */
export class OutagePause {
  private lastChange: Promise<void> = Promise.resolve();

  constructor(
    private readonly pauses: Pauses,
    private readonly name: string,
    private readonly log: Logger,
  ) {}

  /** One change at a time, so that the last one stands. It never rejects. */
  set(isOn: boolean): Promise<void> {
    const { pauses, name } = this;
    this.lastChange = this.lastChange
      .then(() => (pauses.of(name).includes('outage') === isOn ? undefined : pauses.set(name, ['outage'], isOn)))
      .catch((error: unknown) =>
        this.log.error({ error: describeError(error) }, 'could not change the pause of production'),
      );
    return this.lastChange;
  }
}

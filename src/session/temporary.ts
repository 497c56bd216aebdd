import { BeanpostError } from '../core/errors.js';
import type { Intake } from './intake.js';
import type { Target, Targets } from './targets.js';

/** A temporary queue or topic, and this app's consumers of it. */
export class Temporary {
  private readonly intakes = new Map<Intake, Promise<unknown>>();

  constructor(
    readonly target: Target,
    private readonly targets: Targets,
  ) {}

  /** `gone` resolves once the provider no longer has the consumer. */
  admit(intake: Intake, gone: Promise<unknown>): void {
    this.intakes.set(intake, gone);
    void gone.then(() => this.intakes.delete(intake));
  }

  /** Closes its consumers, and deletes it once their messages are settled. */
  async end(): Promise<void> {
    const { definition, link } = this.target;
    await Promise.allSettled([...this.intakes].map(([intake, gone]) => intake.close().then(() => gone)));
    this.targets.forget(link, definition.name);
    await link.provider.remove(definition.name, true);
  }

  /** Whether `end` would have to wait for somebody to settle a message. */
  get isHeld(): boolean {
    return [...this.intakes.keys()].some((intake) => intake.hasMessagesOut);
  }
}

export function notOurs(name: string): BeanpostError {
  return new BeanpostError(
    'UNKNOWN_DESTINATION',
    `The temporary destination "${name}" has ended, or is another app's. Only the app that made it may consume it.`,
  );
}

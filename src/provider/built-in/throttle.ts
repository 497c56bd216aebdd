import type { Threshold } from '../../core/destination-spec.js';
import type { Environment } from '../provider.js';

const DEFAULT_LOW = 0.8;
const DEFAULT_MAX_RATE = 500;
const DEFAULT_MIN_RATE = 50;
const DEFAULT_RAMP = 60_000;

/** Slows senders more and more while a threshold is passed, and less and less afterwards. */
export class Throttle {
  threshold: Threshold<number> | undefined;
  private isArmed = false;
  /** From 0, at the highest rate, to 1, at the lowest. */
  private level = 0;
  private levelTime = 0;

  constructor(
    private readonly owner: string,
    private readonly environment: Environment,
  ) {}

  get isActive(): boolean {
    return this.isArmed || this.level > 0;
  }

  review({ messages, bytes }: { readonly messages: number; readonly bytes: number }): void {
    const { threshold } = this;
    if (!threshold && !this.isArmed) return;
    const share = Math.max(
      threshold?.messages ? messages / threshold.messages : 0,
      threshold?.bytes ? bytes / threshold.bytes : 0,
    );
    if (this.isArmed ? share >= (threshold?.low ?? DEFAULT_LOW) : share <= 1) return;
    this.updateLevel();
    this.isArmed = !this.isArmed;
    const fields = { subject: this.owner, messages, bytes };
    if (this.isArmed) this.environment.log.warn(fields, 'above its threshold; senders are being slowed');
    else this.environment.log.info(fields, 'below its threshold again');
  }

  /** The milliseconds that a sender should take for each message. */
  pace(): number {
    this.updateLevel();
    if (!this.isActive) return 0;
    const { minRate: given, maxRate = Math.max(DEFAULT_MAX_RATE, given ?? 0) } = this.threshold ?? {};
    const minRate = given ?? Math.min(DEFAULT_MIN_RATE, maxRate);
    return 1000 / (maxRate * (minRate / maxRate) ** this.level);
  }

  private updateLevel(): void {
    const now = this.environment.clock.elapsed();
    const ramp = this.threshold?.ramp ?? DEFAULT_RAMP;
    const step = ramp > 0 ? (now - this.levelTime) / ramp : 1;
    this.level = this.isArmed ? Math.min(this.level + step, 1) : Math.max(this.level - step, 0);
    this.levelTime = now;
  }
}

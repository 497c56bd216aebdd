/** How many messages that have not failed yet may fail in one round. */
const NEW_PER_ROUND = 10;
/** Each is put off again in every round, so there must be a limit. */
const MOST_REMEMBERED = 5_000;

/**
 * Chooses the messages that run during one outage. A retried message may regain its place, so bad ones at the head would
 * fill every round. Each round therefore repeats only one that has failed, in turn, and looks past the others.
 */
export class Probes {
  round = 1;
  /** The first round is only a wait. */
  private allowance = 0;
  private repeat: string | undefined;
  private hasRepeated = false;
  private hasPassedOver = false;
  private readonly haveHadTurn = new Set<string>();

  constructor(readonly failed: Set<string>) {}

  get isOpen(): boolean {
    return this.allowance > 0;
  }

  nextRound(): void {
    if (this.hasPassedOver && this.repeat === undefined) this.haveHadTurn.clear();
    this.round++;
    this.allowance = NEW_PER_ROUND;
    this.repeat = undefined;
    this.hasRepeated = this.hasPassedOver = false;
  }

  endRound(): void {
    this.allowance = 0;
  }

  /** A message of a batch is asked about again each time the batch is halved. */
  admits(id: string): boolean {
    if (!this.failed.has(id)) return true;
    if (this.repeat === undefined && !this.haveHadTurn.has(id)) {
      this.haveHadTurn.add(id);
      this.repeat = id;
    }
    if (this.repeat === id && !this.hasRepeated) return true;
    this.hasPassedOver = true;
    return false;
  }

  noteFailure(id: string): void {
    if (id === this.repeat) this.hasRepeated = true;
    else this.allowance--;
    if (this.failed.size < MOST_REMEMBERED) this.failed.add(id);
  }
}

/** Undoes what was set up, last first. */
export class Cleanup {
  private readonly steps: (() => unknown)[] = [];

  readonly defer = (step: () => unknown) => void this.steps.push(step);

  /** Every step runs, whichever fail. */
  async run() {
    const errors: unknown[] = [];
    for (let step = this.steps.pop(); step; step = this.steps.pop()) {
      try {
        await step();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw new AggregateError(errors, 'Could not clean up.');
  }
}

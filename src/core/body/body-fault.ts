/** What is wrong with a body, and where. The path is filled in on the way out of a walk, so a good body pays nothing. */
export class BodyFault extends Error {
  constructor(
    message: string,
    readonly path: PropertyKey[] = [],
  ) {
    super(message);
  }
}

/** A body that was given up on once it was sure to pass its size limit. */
export class BodyOverflow extends Error {}

export function within(key: PropertyKey, error: unknown): unknown {
  if (error instanceof BodyFault) error.path.unshift(key);
  return error;
}

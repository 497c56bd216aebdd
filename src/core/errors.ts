/** Stable across releases. docs/errors.md gives the cause and the way out of each. */
export type ErrorCode =
  | 'ACCESS_REFUSED'
  | 'BAD_SEQUENCE'
  | 'CONNECTION_FAILED'
  | 'DELIVERY_LOST'
  | 'DESTINATION_CONFLICT'
  | 'DESTINATION_IN_USE'
  | 'HANDLER_TIMEOUT'
  | 'INVALID_BEAN'
  | 'INVALID_BODY'
  | 'INVALID_OPTION'
  | 'INVALID_SELECTOR'
  | 'MESSAGE_TOO_LARGE'
  | 'NO_MESSAGE_SCOPE'
  | 'NO_TRANSACTION'
  | 'NOT_RUNNING'
  | 'NOT_SENT'
  | 'OUTCOME_UNKNOWN'
  | 'PAUSED'
  | 'QUOTA_EXCEEDED'
  | 'REQUEST_FAILED'
  | 'REQUEST_TIMEOUT'
  | 'RESOURCE_FAILED'
  | 'ROLLED_BACK'
  | 'STOPPED'
  | 'STORE_DAMAGED'
  | 'STORE_FAILED'
  | 'STORE_FULL'
  | 'STORE_LOCKED'
  | 'STORE_TOO_NEW'
  | 'TOO_MANY_TRANSACTIONS'
  | 'TOO_MANY_UNACKNOWLEDGED'
  | 'TRANSACTION_ENDED'
  | 'TRANSACTION_TIMEOUT'
  | 'UNKNOWN_CONNECTION'
  | 'UNKNOWN_DESTINATION'
  | 'UNSUPPORTED';

/** Every error that beanpost raises itself. Branch on `code`; the message is for people. */
export class BeanpostError extends Error {
  override readonly name = 'BeanpostError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export interface BusinessErrorOptions extends ErrorOptions {
  /** Kept with the parked message and passed to a requester. Default: none. */
  readonly code?: string | undefined;
}

/** Says that trying again cannot help: the work is rolled back and the message is parked at once. */
export class BusinessError extends Error {
  override name = 'BusinessError';
  readonly code: string | undefined;

  constructor(message: string, options?: BusinessErrorOptions) {
    super(message, options);
    this.code = options?.code;
  }
}

const LASTING: readonly ErrorCode[] = [
  'BAD_SEQUENCE',
  'INVALID_BODY',
  'INVALID_OPTION',
  'MESSAGE_TOO_LARGE',
  'UNSUPPORTED',
];

/** Whether a send was refused for something that no later try could change. */
export function isLasting(error: unknown): boolean {
  return error instanceof BeanpostError && LASTING.includes(error.code);
}

export function hasCode(error: unknown, code: ErrorCode): boolean {
  return error instanceof BeanpostError && error.code === code;
}

/** Even `instanceof` can throw, as on a revoked proxy. */
export function isBusinessError(thrown: unknown): boolean {
  try {
    return thrown instanceof BusinessError;
  } catch {
    return false;
  }
}

/** Marks a rejection as seen, for a promise whose failure is also reported in another way. */
export function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

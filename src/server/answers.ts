import type { Context } from 'hono';
import type { LongWork } from '../admin/take-out.js';
import { BeanpostError, BusinessError, type ErrorCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { User } from './access.js';

export interface Env {
  readonly Variables: { user: User };
}

export type Call = Context<Env>;

export const LINES_TYPE = 'application/x-ndjson';

/** Any other is the broker's trouble, and may pass. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  INVALID_OPTION: 400,
  INVALID_SELECTOR: 400,
  INVALID_BODY: 400,
  BAD_SEQUENCE: 400,
  ACCESS_REFUSED: 403,
  UNKNOWN_CONNECTION: 404,
  UNKNOWN_DESTINATION: 404,
  INVALID_BEAN: 404,
  DESTINATION_CONFLICT: 409,
  DESTINATION_IN_USE: 409,
  PAUSED: 409,
  DELIVERY_LOST: 410,
  MESSAGE_TOO_LARGE: 413,
  QUOTA_EXCEEDED: 429,
  TOO_MANY_UNACKNOWLEDGED: 429,
  UNSUPPORTED: 501,
  REQUEST_FAILED: 502,
  REQUEST_TIMEOUT: 504,
};
const PROGRESS_EVERY = 250;

function errorBody(error: unknown): object {
  const { code = 'FAILED', message } = describeError(error);
  return { error: { code, message } };
}

export function errorResponse(error: unknown): Response {
  // Its code is the handler's own, and could be mistaken for one of ours.
  if (error instanceof BusinessError) {
    const { message, code: businessCode } = error;
    return Response.json({ error: { code: 'BUSINESS_ERROR', businessCode, message } }, { status: 422 });
  }
  return Response.json(errorBody(error), {
    status: error instanceof BeanpostError ? (STATUSES[error.code] ?? 503) : 500,
  });
}

/** Answers `{ count }`. A client that accepts JSON Lines gets a line every so often, and a last with `done` or `error`. */
export async function countResponse(c: Call, work: (control: LongWork) => Promise<number>): Promise<Response> {
  const controller = new AbortController();
  const { signal } = controller;
  const abandon = (): void => controller.abort(new BeanpostError('STOPPED', 'Interrupted.'));
  if (c.req.raw.signal.aborted) abandon();
  c.req.raw.signal.addEventListener('abort', abandon);
  if (!c.req.header('accept')?.includes(LINES_TYPE)) return c.json({ count: await work({ signal }) });
  let count = 0;
  let ticker: NodeJS.Timeout | undefined;
  const lines = new ReadableStream<Uint8Array>({
    start(stream) {
      const write = (line: object): void => stream.enqueue(Buffer.from(`${JSON.stringify(line)}\n`));
      const end = (line: object): void => {
        if (!ticker) return;
        clearInterval(ticker);
        write(line);
        stream.close();
      };
      const onProgress = (done: number): void => {
        count = done;
      };
      ticker = setInterval(() => (stream.desiredSize ?? 0) > 0 && write({ count }), PROGRESS_EVERY);
      work({ signal, onProgress }).then(
        (total) => end({ count: total, done: true }),
        (error: unknown) => end({ count, ...errorBody(error) }),
      );
    },
    cancel() {
      clearInterval(ticker);
      ticker = undefined;
      abandon();
    },
  });
  return new Response(lines, { headers: { 'content-type': LINES_TYPE } });
}

/** A fault before the first piece is answered as an error. A later one cuts the connection, so no part passes for the whole. */
export async function downloadResponse(pieces: AsyncIterable<string | Uint8Array>, type: string): Promise<Response> {
  const iterator = pieces[Symbol.asyncIterator]();
  let first: IteratorResult<string | Uint8Array> | undefined = await iterator.next();
  const body = new ReadableStream<Uint8Array>({
    async pull(stream) {
      const { done, value } = first ?? (await iterator.next());
      first = undefined;
      if (done) stream.close();
      else stream.enqueue(typeof value === 'string' ? Buffer.from(value) : value);
    },
    async cancel() {
      await iterator.return?.();
    },
  });
  return new Response(body, {
    headers: { 'content-type': type, 'content-disposition': 'attachment', 'transfer-encoding': 'chunked' },
  });
}

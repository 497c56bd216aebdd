import type { Place } from '../../../session/link.js';

type Query = Readonly<Record<string, string | number | undefined>>;

/** A path under the API. A destination's has its provider too. */
export interface Address {
  readonly path: string;
  readonly provider?: string;
}

export interface Work {
  readonly signal: AbortSignal;
  onProgress(count: number): void;
}

interface Answer {
  readonly count?: number;
  readonly done?: boolean;
  readonly error?: { readonly message: string };
}

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export function addressOf({ name, provider }: Place, action?: string): Address {
  return { path: `destinations/${encodeURIComponent(name)}${action ? `/${action}` : ''}`, provider };
}

export class Api {
  /** The page is at the root of its mount, with or without a slash. */
  static readonly base = `${location.origin}${location.pathname.replace(/\/$/, '')}/api/`;

  constructor(private readonly token: string) {}

  async get<T>(address: Address, query: Query = {}, signal?: AbortSignal): Promise<T> {
    return (await this.call(address, query, { signal })).json();
  }

  async post(address: Address, options: object = {}): Promise<{ readonly count?: number }> {
    const headers = { 'content-type': 'application/json' };
    return (await this.call(address, {}, { method: 'POST', headers, body: JSON.stringify(options) })).json();
  }

  /** As bytes, the body has no content type, and the app tells JSON from text. */
  async send(address: Address, options: Query, text: string): Promise<{ readonly id: string }> {
    return (await this.call(address, options, { method: 'POST', body: new TextEncoder().encode(text) })).json();
  }

  async download(address: Address, query: Query, signal: AbortSignal): Promise<Blob> {
    return (await this.call(address, query, { signal })).blob();
  }

  /** Long work, which resolves to how many messages it took. */
  async count(address: Address, given: object | Blob, { signal, onProgress }: Work): Promise<number> {
    const isFile = given instanceof Blob;
    const headers = { accept: LINES_TYPE, 'content-type': isFile ? LINES_TYPE : 'application/json' };
    const body = isFile ? given : JSON.stringify(given);
    const response = await this.call(address, {}, { method: 'POST', headers, body, signal });
    for await (const { count = 0, done, error } of linesOf(response)) {
      onProgress(count);
      if (error) throw new ApiError(error.message);
      if (done) return count;
    }
    throw new ApiError('The connection ended before the work did. What was done stays done.');
  }

  private async call({ path, provider }: Address, query: Query, init: RequestInit): Promise<Response> {
    const url = new URL(Api.base + path);
    for (const [name, value] of Object.entries({ ...query, provider }))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const headers = { ...init.headers, authorization: `Bearer ${this.token}` };
    const response = await fetch(url, { ...init, headers }).catch(() => {
      const doubt = init.method === 'POST' ? ' The change may or may not have been made.' : '';
      throw new ApiError(`The app does not answer.${doubt}`);
    });
    if (response.ok) return response;
    // A proxy's error page is not JSON.
    const answer: Answer | undefined = await response.json().catch(() => undefined);
    throw new ApiError(answer?.error?.message ?? `The server answered ${response.status}.`, response.status);
  }
}

const LINES_TYPE = 'application/x-ndjson';

async function* linesOf({ body }: Response): AsyncGenerator<Answer, void> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ; ) {
    const piece = await reader?.read().catch(() => undefined);
    if (piece?.value === undefined) return;
    const lines = (rest + piece.value).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) yield JSON.parse(line);
  }
}

import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { BeanpostError, type ErrorCode } from '../core/errors.js';
import { LINES_TYPE } from '../server/answers.js';

export interface Transport {
  readonly url: string;
  readonly token: string;
  /** The provider that names are looked for on. */
  readonly on: string | undefined;
  send(request: Request): Promise<Response>;
  close(): Promise<void>;
}

export type Query = Readonly<Record<string, string | number | readonly string[] | undefined>>;

interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}

export function destinationPath(name: string, operation?: string): string {
  return `destinations/${encodeURIComponent(name)}${operation ? `/${operation}` : ''}`;
}

/** Calls an app's HTTP API. */
export class ApiClient {
  private readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;

  constructor(private readonly transport: Transport) {}

  async get<T>(path: string, query?: Query): Promise<T> {
    return (await this.call('GET', path, query)).json() as Promise<T>;
  }

  async change<T>(method: string, path: string, options: object): Promise<T> {
    return (await this.call(method, path, {}, JSON.stringify(options))).json() as Promise<T>;
  }

  async download(method: 'GET' | 'POST', path: string, query?: Query): Promise<Readable> {
    const { body } = await this.call(method, path, query, method === 'POST' ? '{}' : undefined);
    return Readable.from(body ?? [], { objectMode: false });
  }

  /** For long work. Resolves to how many messages it was done to. */
  async count(
    path: string,
    body: string | Readable,
    onProgress: (count: number) => void,
    query?: Query,
  ): Promise<number> {
    const response = await this.call('POST', path, query, body);
    let count = 0;
    for await (const line of createInterface({ input: Readable.from(response.body ?? []) })) {
      const step = JSON.parse(line) as { count: number; done?: true; error?: Refusal };
      const sofar = step.count > 0 && !path.endsWith('/import') ? ` ${step.count} messages were done before that.` : '';
      if (step.error) throw new BeanpostError(step.error.code, step.error.message + sofar);
      if (step.done) return step.count;
      count = step.count;
      onProgress(count);
    }
    throw new BeanpostError(
      'OUTCOME_UNKNOWN',
      `The app stopped answering after ${count} messages or more. Look at what is left.`,
    );
  }

  interrupt(): void {
    this.controller.abort(new BeanpostError('STOPPED', 'Interrupted. What was done stays done, and nothing is lost.'));
  }

  close(): Promise<void> {
    return this.transport.close();
  }

  private async call(method: string, path: string, query: Query = {}, body?: string | Readable): Promise<Response> {
    const { url: base, token, on, send } = this.transport;
    const url = new URL(`${base.replace(/\/*([?#].*)?$/, '')}/api/${path}`);
    for (const [name, values] of Object.entries({ ...query, provider: on }))
      for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
    const headers = {
      authorization: `Bearer ${token}`,
      accept: LINES_TYPE,
      'content-type': body instanceof Readable ? LINES_TYPE : 'application/json',
    };
    const response = await send(
      new Request(url, { method, headers, body, duplex: 'half', signal: this.signal, redirect: 'manual' }),
    );
    // The content type tells a success from the page of some other server.
    if (response.ok && !response.headers.get('content-type')?.includes('html')) return response;
    const { error } = (await response.json().catch(() => ({}))) as { error?: Refusal };
    throw new BeanpostError(
      error?.code ?? 'CONNECTION_FAILED',
      error?.message ?? `${base} answered with status ${response.status}, and not as beanpost does.`,
    );
  }
}

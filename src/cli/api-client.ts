import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { json } from 'node:stream/consumers';
import { BeanpostError, type ErrorCode } from '../core/errors.js';
import { LINES_TYPE } from '../server/answers.js';
import { badUsage } from './faults.js';
import type { Answer, Call, Transport } from './transport.js';

export type Query = Readonly<Record<string, string | number | readonly string[] | undefined>>;

interface Refusal {
  readonly code: ErrorCode;
  readonly message: string;
}

export function destinationPath(name: string, operation?: string): string {
  // A URL drops these, and the call would go to some other route.
  if (/^\.{0,2}$/.test(name)) throw badUsage(`A destination named "${name}" cannot be reached through the API.`);
  return `destinations/${encodeURIComponent(name)}${operation ? `/${operation}` : ''}`;
}

/** Calls an app's HTTP API. */
export class ApiClient {
  constructor(
    private readonly transport: Transport,
    /** The provider that names are looked for on. */
    private readonly on: string | undefined,
    /** Aborted when the command is interrupted. */
    readonly signal: AbortSignal,
  ) {}

  async get<T>(path: string, query?: Query): Promise<T> {
    return json(await this.call('GET', path, query)) as Promise<T>;
  }

  async post<T>(path: string, options: object): Promise<T> {
    return json(await this.call('POST', path, {}, JSON.stringify(options))) as Promise<T>;
  }

  /** A message's body is the call's own. */
  async send(
    path: string,
    query: Query,
    body: string | Buffer,
    contentType: string | undefined,
  ): Promise<{ id: string }> {
    return json(await this.call('POST', path, query, body, contentType ?? '')) as Promise<{ id: string }>;
  }

  download(method: 'GET' | 'POST', path: string, query?: Query): Promise<Answer['body']> {
    return this.call(method, path, query, method === 'POST' ? '{}' : undefined);
  }

  /** For long work. `onProgress` hears each count, that of a failure too. Resolves to the last. */
  async count(
    path: string,
    body: string | Readable,
    onProgress: (count: number) => void,
    query?: Query,
  ): Promise<number> {
    const input = Readable.from(await this.call('POST', path, query, body));
    for await (const line of createInterface({ input })) {
      const step = JSON.parse(line) as { count: number; done?: true; error?: Refusal };
      onProgress(step.count);
      if (step.error) throw new BeanpostError(step.error.code, step.error.message);
      if (step.done) return step.count;
    }
    throw new BeanpostError('CONNECTION_FAILED', 'The app broke off before the end of its answer.');
  }

  private async call(
    method: string,
    path: string,
    query: Query = {},
    body?: Call['body'],
    type: string = body instanceof Readable ? LINES_TYPE : 'application/json',
  ): Promise<Answer['body']> {
    const { signal, transport } = this;
    signal.throwIfAborted();
    const search = new URLSearchParams();
    for (const [name, values] of Object.entries({ ...query, provider: this.on }))
      for (const value of [values ?? []].flat()) search.append(name, String(value));
    const headers = { accept: LINES_TYPE, 'content-type': type };
    const answer = await transport.send({ method, path: `api/${path}?${search}`, headers, body, signal });
    // The content type tells a success from the page of some other server.
    if (answer.status === 200 && answer.type.startsWith('application/')) return answer.body;
    const { error } = Object(await json(answer.body).catch(() => undefined)) as { error?: Partial<Refusal> };
    if (error?.code && error.message) throw new BeanpostError(error.code, error.message);
    const message = `${transport.name} answered with status ${answer.status}, and not as beanpost does. Check the address and its path.`;
    throw new BeanpostError('CONNECTION_FAILED', message);
  }
}

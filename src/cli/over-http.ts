import type { IncomingMessage } from 'node:http';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { Answer, Call, Transport } from './transport.js';

/* Not by `fetch`, which takes longer to load than a call takes, refuses some ports, and keeps an upload in memory. */

export interface Token {
  readonly value: string;
  /** Where it was found. */
  readonly source: string;
}

const LONGEST_SILENCE = 60_000;
/** A backup is made before its first byte is sent, and an export can search long for a match or wait for its reader. */
const LONGEST_IN_DOWNLOAD = 60 * 60_000;

export function overHttp(url: string, token: Token): Transport {
  const send = async (call: Call): Promise<Answer> => {
    const headers = { ...call.headers, authorization: `Bearer ${token.value}` };
    const response = await exchange(url, { ...call, headers }).catch((cause: unknown) => {
      call.signal.throwIfAborted();
      const { code, message } = describeError(cause);
      const fault = `No app answers at ${url} (${code ?? message}). Check that it is running, with "http".`;
      throw new BeanpostError('CONNECTION_FAILED', fault, { cause });
    });
    if (response.statusCode === 401) {
      const message = `${url} refused the token from ${token.source}. Give the app's own, by BEANPOST_TOKEN or --token-file.`;
      throw new BeanpostError('ACCESS_REFUSED', message);
    }
    const type = response.headers['content-type'] ?? '';
    return { status: response.statusCode ?? 0, type, body: bodyOf(response, call.signal) };
  };
  return { name: url, send, close: async () => {} };
}

/** Asked without a token, since another program may have the port by now. An app that is only slow has not left. */
export async function hasLeft(url: string): Promise<boolean> {
  const signal = AbortSignal.timeout(5_000);
  try {
    const response = await exchange(url, { method: 'GET', path: 'health/live', headers: {}, body: undefined, signal });
    return Buffer.concat(await response.toArray()).toString() !== '{"status":"alive"}';
  } catch {
    return !signal.aborted;
  }
}

async function exchange(base: string, { method, path, headers, body, signal }: Call): Promise<IncomingMessage> {
  const { request } = await (base.startsWith('https:') ? import('node:https') : import('node:http'));
  const timeout = /^api\/(backup|destinations\/[^/]+\/export)\b/.test(path) ? LONGEST_IN_DOWNLOAD : LONGEST_SILENCE;
  return new Promise((resolve, reject) => {
    const url = `${base.replace(/\/*([?#].*)?$/, '')}/${path}`;
    const outgoing = request(url, { method, headers, signal, timeout }, resolve)
      .on('error', reject)
      .on('timeout', () => outgoing.destroy(new Error(`it was silent for ${timeout / 1000} s`)));
    if (typeof body === 'object') body.on('error', (error) => outgoing.destroy(error)).pipe(outgoing);
    else outgoing.end(body);
  });
}

async function* bodyOf(response: IncomingMessage, signal: AbortSignal): AsyncGenerator<Uint8Array, void> {
  try {
    yield* response;
  } catch (cause) {
    signal.throwIfAborted();
    throw new BeanpostError('CONNECTION_FAILED', 'The app broke off before the end of its answer.', { cause });
  }
}

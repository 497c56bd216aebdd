import { X509Certificate } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import type { ConnectionOptions } from 'node:tls';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { Contact } from '../server/contact.js';
import type { Answer, Call, Transport } from './transport.js';

/* Not by `fetch`, which takes longer to load than a call takes, refuses some ports, and keeps an upload in memory. */

type Address = Pick<Contact, 'url' | 'certificate'>;

export interface Token {
  readonly value: string;
  /** Where it was found. */
  readonly source: string;
}

const PROBE_PATIENCE = 5_000;
const LONGEST_SILENCE = 60_000;
/** A backup is made before its first byte is sent, and an export can search long for a match or wait for its reader. */
const LONGEST_IN_DOWNLOAD = 60 * 60_000;

export function overHttp(address: Address, token: Token): Transport {
  const { url } = address;
  const send = async (call: Call): Promise<Answer> => {
    const headers = { ...call.headers, authorization: `Bearer ${token.value}` };
    const response = await exchange(address, { ...call, headers }).catch((cause: unknown) => {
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
export async function hasLeft(address: Address): Promise<boolean> {
  const signal = AbortSignal.timeout(PROBE_PATIENCE);
  return (await probe(address, 'health/live', signal)) !== '{"status":"alive"}' && !signal.aborted;
}

/** A standby is alive, and not ready. */
export async function isReady(address: Address): Promise<boolean> {
  const answer = await probe(address, 'health/ready', AbortSignal.timeout(PROBE_PATIENCE));
  return /^\{"status":"(up|degraded)"\}$/.test(answer ?? '');
}

async function probe(address: Address, path: string, signal: AbortSignal): Promise<string | undefined> {
  try {
    const response = await exchange(address, { method: 'GET', path, headers: {}, body: undefined, signal });
    return Buffer.concat(await response.toArray()).toString();
  } catch {
    return undefined;
  }
}

/** An app on this machine is reached by an address that its certificate need not name, so it must show that very one. */
function trustIn(certificate: string | undefined): ConnectionOptions {
  if (certificate === undefined) return {};
  const { raw } = new X509Certificate(certificate);
  return {
    ca: certificate,
    allowPartialTrustChain: true,
    checkServerIdentity: (_, shown) => (raw.equals(shown.raw) ? undefined : new Error('it shows another certificate')),
  };
}

async function exchange(
  { url: base, certificate }: Address,
  { method, path, headers, body, signal }: Call,
): Promise<IncomingMessage> {
  const { request } = await (base.startsWith('https:') ? import('node:https') : import('node:http'));
  const timeout = /^api\/(backup|destinations\/[^/]+\/export)\b/.test(path) ? LONGEST_IN_DOWNLOAD : LONGEST_SILENCE;
  return new Promise((resolve, reject) => {
    const url = `${base.replace(/\/*([?#].*)?$/, '')}/${path}`;
    const outgoing = request(url, { method, headers, signal, timeout, ...trustIn(certificate) }, resolve)
      .on('error', reject)
      .on('timeout', () => outgoing.destroy(new Error(`it was silent for ${timeout / 1000} s`)));
    if (body instanceof Readable) body.on('error', (error) => outgoing.destroy(error)).pipe(outgoing);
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

import { addAbortListener } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { ClientOptions, WebSocket } from 'ws';
import { z } from 'zod';
import { BeanpostError } from '../../core/errors.js';
import { inertText } from '../../core/inert-text.js';
import { LIMITS } from '../../core/limits.js';
import { FRAME_OVERHEAD } from '../frames/frame.js';
import type { Settings } from './options.js';
import { BROKER_PATH, CLIENT_ID_HEADER, INSTANCE_HEADER, PROTOCOL } from './protocol.js';

const NO_TLS = 'it does not speak TLS; use ws://, or give the server a certificate';
const LONGEST_REFUSAL = 2_000;
/** With any other code, the API has answered what a proxy made a plain request. */
const refusalCode = z.enum(['ACCESS_REFUSED', 'CONNECTION_FAILED', 'NOT_RUNNING']);
const refusalSchema = z.object({ error: z.object({ code: refusalCode, message: z.string() }) });

export interface Caller extends Pick<Settings, 'clientId' | 'tls'> {
  readonly token: string;
  readonly instance: string;
}

/** Opens a WebSocket, and hands it over before its first frame can be missed. Aborting `signal` drops it, then or later. */
export async function dial<T>(
  url: string,
  { token, clientId, instance, tls }: Caller,
  signal: AbortSignal,
  adopt: (socket: WebSocket, transport: Socket) => T,
): Promise<T> {
  const { WebSocket } = await import('ws');
  signal.throwIfAborted();
  const socket = new WebSocket(url + BROKER_PATH, PROTOCOL, {
    ...(tls as ClientOptions),
    headers: {
      authorization: `Bearer ${token}`,
      [CLIENT_ID_HEADER]: encodeURIComponent(clientId),
      [INSTANCE_HEADER]: instance,
    },
    // A gathered unit of work has its parts' headers beside their bodies.
    maxPayload: LIMITS.transactionSize + FRAME_OVERHEAD,
    perMessageDeflate: false,
    autoPong: false,
  });
  return new Promise((resolve, reject) => {
    addAbortListener(signal, () => {
      reject(signal.reason);
      socket.terminate();
    });
    socket.on('error', (error) => reject(error.message.includes('wrong version number') ? new Error(NO_TLS) : error));
    socket.on('unexpected-response', (_, response) => void refusalIn(response).then(reject));
    socket.on('upgrade', (response) => socket.on('open', () => resolve(adopt(socket, response.socket))));
  });
}

async function refusalIn(response: IncomingMessage): Promise<Error> {
  try {
    let text = '';
    for await (const chunk of response.setEncoding('utf8')) {
      text += chunk;
      if (text.length > LONGEST_REFUSAL) break;
    }
    const { code, message } = refusalSchema.parse(JSON.parse(text)).error;
    return new BeanpostError(code === 'ACCESS_REFUSED' ? code : 'CONNECTION_FAILED', inertText(message));
  } catch {
    return new Error(`HTTP ${response.statusCode} in place of a WebSocket; a proxy must pass WebSockets on`);
  }
}

import { IncomingMessage, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import type { ErrorCode } from '../core/errors.js';
import { BROKER_PATH } from '../provider/remote/protocol.js';

export function asksForBroker({ url = '', headers }: IncomingMessage): boolean {
  return url.endsWith(BROKER_PATH) && headers.upgrade?.toLowerCase() === 'websocket';
}

/**
 * A server that listens for upgrades gets them all, and Node then serves none as a request. Java's client and
 * `curl --http2` offer an upgrade with every call, so only a broker's client counts as asking for one.
 */
export class RequestOrUpgrade extends IncomingMessage {
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && asksForBroker(this);
  }

  set upgrade(isOffered: boolean) {
    this.offersUpgrade = isOffered;
  }
}

export function refuseUpgrade(transport: Duplex, status: number, code: ErrorCode, message: string): void {
  const body = JSON.stringify({ error: { code, message } });
  const head = [
    `HTTP/1.1 ${status} ${STATUS_CODES[status]}`,
    'connection: close',
    'content-type: application/json',
    `content-length: ${Buffer.byteLength(body)}`,
  ];
  transport.on('error', () => {});
  transport.end(`${head.join('\r\n')}\r\n\r\n${body}`, () => transport.destroy());
}

import { connect, type Socket } from 'node:net';
import type { PoolClient } from 'pg';

const CANCEL_REQUEST = 80_877_102;
const CANCEL_LIMIT = 5_000;

/** What `pg` keeps of the server's greeting, and leaves out of its types. */
interface Session {
  readonly host: string;
  readonly port: number;
  readonly processID?: number;
  readonly secretKey?: number;
  readonly connection?: { readonly stream?: Socket };
}

/**
 * Asks the server to stop the client's running statement, which would otherwise outlive its connection and keep its
 * locks. If the request does not arrive, `statement_timeout` does the same later.
 */
export function cancelStatement(client: PoolClient): void {
  const { host, port, processID, secretKey, connection } = client as unknown as Session;
  const { remoteAddress, remotePort } = connection?.stream ?? {};
  const local = host?.startsWith('/') ? { path: `${host}/.s.PGSQL.${port}` } : undefined;
  const address = remoteAddress && remotePort ? { host: remoteAddress, port: remotePort } : local;
  if (!address || typeof processID !== 'number' || typeof secretKey !== 'number') return;
  const request = Buffer.alloc(16);
  for (const [index, word] of [16, CANCEL_REQUEST, processID, secretKey].entries())
    request.writeInt32BE(word, index * 4);
  const socket = connect({ ...address, timeout: CANCEL_LIMIT }).unref();
  socket.on('error', () => {}).on('timeout', () => socket.destroy());
  socket.resume().write(request);
}

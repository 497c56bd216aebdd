import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** A loopback TCP proxy in front of a test broker, closed when the test ends, or when `onEnd` calls back. */
export async function startProxy(targetPort: number, onEnd: (close: () => void) => void = onTestFinished) {
  const pairs = new Set<readonly [Socket, Socket]>();
  let mode: 'pass' | 'refuse' | 'stall' = 'pass';
  let attempts = 0;
  let aimedAt = targetPort;
  const deaf = new WeakSet<Socket>();

  const server = createServer({ noDelay: true }, (client) => {
    attempts++;
    if (mode === 'refuse') return void client.on('error', () => {}).resetAndDestroy();
    const target = connect({ host: '127.0.0.1', port: aimedAt, noDelay: true });
    const pair = [client, target] as const;
    pairs.add(pair);
    for (const [from, to] of [pair, [target, client] as const]) {
      from.on('data', (chunk) => deaf.has(to) || to.write(chunk));
      from.on('error', () => {});
      from.on('close', () => {
        pairs.delete(pair);
        to.end(() => to.destroy());
      });
      if (mode === 'stall') from.pause();
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  const sockets = () => [...pairs].flat();
  const cut = () => {
    for (const socket of sockets()) socket.destroy();
    pairs.clear();
  };
  onEnd(() => {
    cut();
    server.close();
  });

  return {
    port,
    /** The same URL, through the proxy. */
    front: (url: string) => url.replace(`:${targetPort}`, `:${port}`),
    /** The connections that are open. */
    connections: () => pairs.size,
    /** The connections ever made to it, refused ones included. */
    attempts: () => attempts,
    /** Whether a client has sent something that a stall is holding back. */
    isHolding: () => [...pairs].some(([client]) => client.readableLength > 0),
    /** Drops the open connections, and what they had not passed on. */
    cut,
    /** The open connections pass on what their clients send, and nothing back. */
    loseAnswers() {
      for (const [client] of pairs) deaf.add(client);
    },
    /** Passes new connections to another port, as after a restart. */
    aim(port: number) {
      aimedAt = port;
      mode = 'pass';
    },
    /** Cuts, and resets each new connection. */
    refuse() {
      mode = 'refuse';
      cut();
    },
    /** Keeps connections open, new ones too, and passes nothing. */
    stall() {
      mode = 'stall';
      for (const socket of sockets()) socket.pause();
    },
    pass() {
      mode = 'pass';
      for (const socket of sockets()) socket.resume();
    },
  };
}

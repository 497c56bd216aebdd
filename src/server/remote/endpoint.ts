import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { unescape as decodePercent } from 'node:querystring';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import { type WebSocket, WebSocketServer } from 'ws';
import type { ConnectionStatus, Connections } from '../../admin/connections.js';
import type { Timer } from '../../core/clock.js';
import { detached } from '../../core/detached.js';
import { BeanpostError } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { randomId } from '../../core/ids.js';
import { isHeaderText } from '../../core/options.js';
import { FRAME_OVERHEAD } from '../../provider/frames/frame.js';
import type { Environment, Provider } from '../../provider/provider.js';
import { CLIENT_ID_HEADER, INSTANCE_HEADER, PROTOCOL } from '../../provider/remote/protocol.js';
import type { Access } from '../access.js';
import type { BrokerSettings } from '../http-options.js';
import { refuseUpgrade } from '../upgrades.js';
import { Peer, type Venue, type Visitor } from './peer.js';
import { Shares } from './shares.js';
import { Temporaries } from './temporaries.js';

/** Longer than a client's longest pause between two tries to connect. A short heartbeat shortens it to two of those. */
const GRACE = 10_000;

type Refusal = [status: number, code: 'ACCESS_REFUSED' | 'CONNECTION_FAILED', message: string];

/** Serves an open provider over WebSocket: it admits clients, and keeps the list of them. */
export class Endpoint implements Connections {
  private readonly venue: Venue;
  private readonly log: Logger;
  private readonly sockets: WebSocketServer;
  /** By client id. */
  private readonly peers = new Map<string, Peer>();
  private readonly stopWatching: () => void;
  private watchdog: Timer | undefined;
  private isOpen = true;

  constructor(
    provider: Provider,
    settings: BrokerSettings,
    private readonly access: Access,
    { clock, log }: Environment,
  ) {
    const { logbooks, admin } = provider;
    if (!logbooks) {
      const message = `Option "http.broker" serves a built-in broker, and this app's provider is ${admin.kind}. Remove it, and let the other processes connect to the same provider.`;
      throw new BeanpostError('UNSUPPORTED', message);
    }
    const temporaries = new Temporaries(provider, clock, Math.min(GRACE, settings.heartbeat * 2));
    logbooks.keepReplies((name) => temporaries.holdForCaller(name));
    this.venue = { provider, logbooks, temporaries, shares: new Shares(), settings, clock, run: randomId() };
    this.log = log;
    this.sockets = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      autoPong: false,
      maxPayload: settings.maxBodySize + FRAME_OVERHEAD,
      handleProtocols: () => PROTOCOL,
    });
    this.stopWatching = provider.pauses.watch(() => this.peers.forEach((peer) => void peer.tellPauses()));
  }

  upgrade(request: IncomingMessage, transport: Duplex, head: Buffer): void {
    const visitor = this.admit(request);
    if (Array.isArray(visitor)) refuseUpgrade(transport, ...visitor);
    else
      detached(() =>
        this.sockets.handleUpgrade(request, transport, head, (socket) =>
          this.seat(socket, transport as Socket, visitor),
        ),
      );
  }

  list(): ConnectionStatus[] {
    return [...this.peers.values()].filter(isPresent).map((peer) => peer.status());
  }

  async close(clientId: string): Promise<boolean> {
    const peer = this.peers.get(clientId);
    await peer?.dismiss('an operator closed the connection');
    return peer !== undefined;
  }

  async shutDown(): Promise<void> {
    this.isOpen = false;
    this.stopWatching();
    this.watchdog?.cancel();
    this.venue.temporaries.close();
    await Promise.all([...this.peers.values()].map((peer) => peer.dismiss('the server is stopping')));
  }

  private admit({ headers }: IncomingMessage): Visitor | Refusal {
    const { provider, settings } = this.venue;
    const user = this.access.userOf(headers.authorization);
    if (!user)
      return [401, 'ACCESS_REFUSED', 'The server does not know this token. Give both sides the same BEANPOST_TOKEN.'];
    const clientId = decodePercent(String(headers[CLIENT_ID_HEADER] ?? ''));
    const instance = String(headers[INSTANCE_HEADER]);
    const speaksOurs = headers['sec-websocket-protocol']?.split(/ *, */).includes(PROTOCOL);
    if (!speaksOurs || !isHeaderText(clientId) || !/^[\w-]{16,64}$/.test(instance))
      return [426, 'CONNECTION_FAILED', `The server speaks ${PROTOCOL}. Use a release of beanpost that does too.`];
    const [problem] = this.isOpen ? provider.health().problems : ['it is stopping'];
    if (problem !== undefined) return [503, 'CONNECTION_FAILED', `The server is down: ${problem}.`];
    const key = `${instance}:${user.name}`;
    const holder = this.peers.get(clientId);
    if (holder && holder.visitor.key !== key && isPresent(holder))
      return [
        409,
        'CONNECTION_FAILED',
        `The client id "${clientId}" is in use. Stop that client, or give this one another "clientId".`,
      ];
    if (!holder && this.peers.size >= settings.maxConnections)
      return [
        503,
        'CONNECTION_FAILED',
        `The server has its ${settings.maxConnections} connections. Raise its "http.broker.maxConnections".`,
      ];
    return { clientId, key, user };
  }

  /** A client that comes back replaces its last connection, whose end the server may not have noticed yet. */
  private seat(socket: WebSocket, transport: Socket, visitor: Visitor): void {
    const { clientId, key, user } = visitor;
    const { temporaries } = this.venue;
    const log = this.log.child({ clientId, user: user.name });
    const before = this.peers.get(clientId);
    const peer = new Peer(socket, transport, visitor, this.venue, log);
    before?.channel.drop('it has connected again');
    this.peers.set(clientId, peer);
    temporaries.back(key);
    log.info({ address: peer.status().address }, 'a client has connected');
    peer.welcome(before?.gone).catch((error: unknown) => peer.dismiss(describeError(error).message));
    void peer.gone.then((reason) => {
      log[peer.hasLeft || !this.isOpen ? 'info' : 'warn']({ reason }, 'a client has disconnected');
      if (this.peers.get(clientId) === peer) this.peers.delete(clientId);
      if (!peer.hasLeft && this.peers.get(clientId)?.visitor.key !== key) temporaries.away(key);
    });
    this.watch();
  }

  /** While the store cannot be reached it may be another server's, so the clients are sent to look for that one. */
  private watch(): void {
    const { provider, clock, settings } = this.venue;
    this.watchdog ??= clock.after(settings.heartbeat / 2, () => {
      const [problem] = provider.health().problems;
      this.watchdog = undefined;
      if (problem !== undefined) for (const peer of this.peers.values()) void peer.dismiss(problem);
      if (this.peers.size > 0) this.watch();
    });
  }
}

function isPresent({ hasLeft, channel }: Peer): boolean {
  return !hasLeft && !channel.hasEnded;
}

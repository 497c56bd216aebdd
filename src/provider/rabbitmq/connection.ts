import type { Socket } from 'node:net';
import type { Channel, ChannelModel, SocketOptions } from 'amqplib';
import { type Clock, endsBy } from '../../core/clock.js';
import { formatDuration } from '../../core/duration.js';
import { BeanpostError } from '../../core/errors.js';
import type { Environment } from '../provider.js';
import type { Droppable } from '../reconnector.js';
import type { Address, Settings } from './options.js';

/** A call about a queue whose node is down may never be answered. */
export const CALL_LIMIT = 15_000;
export const CLOSE_LIMIT = 1_000;

/**
 * Two connections to one node, which live and end together. A broker that is short of memory or disk stops reading a
 * connection that publishes, so acknowledgements, which are what frees it, travel on the other.
 */
export class Connection implements Droppable {
  readonly ended: Promise<string>;
  hasEnded = false;
  /** Why the broker is refusing publishes, while it is. */
  blocked: string | undefined;
  onUnblocked: (() => void) | undefined;
  private readonly awaitingBlock = new Set<() => void>();

  private constructor(
    readonly publishing: ChannelModel,
    readonly consuming: ChannelModel,
    private readonly name: string,
    private readonly environment: Environment,
  ) {
    this.ended = new Promise((resolve) => {
      for (const model of [publishing, consuming]) {
        // A close by an operator raises no error event.
        model.once('close', (error?: Error) => {
          this.drop();
          resolve(error?.message ?? 'closed');
        });
      }
    });
    publishing.on('blocked', (reason) => this.setBlocked(reason));
    publishing.on('unblocked', () => this.setBlocked(undefined));
  }

  static async open(
    address: Address,
    settings: Settings,
    environment: Environment,
    signal: AbortSignal,
  ): Promise<Connection> {
    const [publishing, consuming] = await Promise.all([
      connect(address, settings, 'publishing', signal),
      connect(address, settings, 'consuming', signal),
    ]);
    if (socketOf(publishing).destroyed || socketOf(consuming).destroyed) throw new Error('closed at once');
    return new Connection(publishing, consuming, address.name, environment);
  }

  /** Waits for a publish only while the broker takes publishes. */
  unlessBlocked(publishing: Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      this.awaitingBlock.add(resolve);
      publishing.then(resolve, reject).finally(() => this.awaitingBlock.delete(resolve));
      if (this.blocked !== undefined) resolve();
    });
  }

  /** Channels must be closed first, since closing a connection overtakes what they have buffered. */
  async close(): Promise<void> {
    const { clock } = this.environment;
    await endsBy(clock, clock.elapsed() + CLOSE_LIMIT, this.closeInOrder());
    this.drop();
  }

  private async closeInOrder(): Promise<void> {
    await Promise.all([this.consuming.close(), this.blocked ?? this.publishing.close()]);
  }

  drop(): void {
    this.hasEnded = true;
    // The error is what makes amqplib notice, and close its channels.
    for (const model of [this.publishing, this.consuming])
      socketOf(model).destroy(new Error('the connection was dropped'));
  }

  private setBlocked(reason: string | undefined): void {
    this.blocked = reason;
    this.environment.notify?.({ type: reason === undefined ? 'unblocked' : 'blocked', subject: this.name, reason });
    if (reason === undefined) this.onUnblocked?.();
    else for (const stopWaiting of this.awaitingBlock) stopWaiting();
  }
}

async function connect(address: Address, settings: Settings, role: string, signal: AbortSignal): Promise<ChannelModel> {
  const { default: amqp } = await import('amqplib');
  const { tls, heartbeat, connectTimeout } = settings;
  const { protocol, hostname, port, vhost, username, password } = address;
  const byCertificate = username === undefined && (tls?.cert ?? tls?.pfx) !== undefined;
  const options: SocketOptions & { signal: AbortSignal } = {
    ...tls,
    noDelay: true,
    timeout: connectTimeout,
    signal,
    credentials: byCertificate
      ? amqp.credentials.external()
      : amqp.credentials.plain(username ?? 'guest', password ?? 'guest'),
    clientProperties: { connection_name: `beanpost ${process.pid} ${role}` },
  };
  const model = await amqp
    .connect({ protocol, hostname, port, vhost, heartbeat: Math.ceil(heartbeat / 1000) }, options)
    .catch(explainRefusal);
  model.on('error', () => {}); // The close event that follows carries it.
  coalesceWrites(socketOf(model));
  return model;
}

/** Amqplib drops the reason that the broker gives at this step. */
function explainRefusal(cause: unknown): never {
  if (!(cause instanceof Error && cause.message.startsWith('Expected ConnectionOpenOk'))) throw cause;
  throw new Error('there is no such virtual host, or the user may not use it', { cause });
}

/** Amqplib does not expose its socket, so a test pins this. */
export function socketOf(model: ChannelModel): Socket {
  return (model.connection as unknown as { stream: Socket }).stream;
}

/** Amqplib writes each message by itself. Held until the end of the tick, they go in one system call. */
export function coalesceWrites(socket: Socket): void {
  const write = socket.write.bind(socket);
  const uncork = (): void => socket.uncork();
  socket.write = (chunk: Uint8Array): boolean => {
    if (socket.writableCorked === 0) {
      socket.cork();
      process.nextTick(uncork);
    }
    return write(chunk);
  };
}

/** Calls back once, with the broker's error if it was the broker that closed the channel. */
export function watchChannel<C extends Channel>(
  channel: C,
  onClosed: (error: Error | undefined) => void = () => {},
): C {
  let cause: Error | undefined;
  // With no listener, a channel's error would end the whole connection.
  channel.on('error', (error) => {
    cause = error;
  });
  // Ahead of amqplib's own listener, which fails the pending confirms without saying why.
  channel.prependOnceListener('close', () => onClosed(cause));
  return channel;
}

export async function closeChannel(channel: Channel, clock: Clock): Promise<void> {
  await endsBy(clock, clock.elapsed() + CLOSE_LIMIT, (async () => channel.close())());
}

export async function inTime<T>(clock: Clock, call: Promise<T>, limit: number = CALL_LIMIT): Promise<T> {
  if (await endsBy(clock, clock.elapsed() + limit, call)) return call;
  throw new BeanpostError(
    'CONNECTION_FAILED',
    `RabbitMQ did not answer in ${formatDuration(limit)}. A node may be down.`,
  );
}

/** The AMQP reply code of an error that the broker raised. */
export function replyCode(error: unknown): number | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'number' ? code : undefined;
}

export const ACCESS_REFUSED = 403;
export const NOT_FOUND = 404;
export const RESOURCE_LOCKED = 405;
export const PRECONDITION_FAILED = 406;

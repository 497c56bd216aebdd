/** A process that is connected to this app's broker. Its counts are since it connected. */
export interface ConnectionStatus {
  readonly clientId: string;
  readonly user: string;
  /** Of the other end of the socket, which may be a proxy. */
  readonly address: string;
  /** In milliseconds since the epoch. */
  readonly since: number;
  /** The queues and subscriptions that it consumes. */
  readonly consumes: readonly string[];
  /** The messages that it holds. */
  readonly unacknowledged: number;
  /** The messages that it has sent. */
  readonly sent: number;
  readonly acknowledged: number;
}

export interface Connections {
  list(): ConnectionStatus[];
  /** Resolves to whether there was one, once its messages are back in their queues. */
  close(clientId: string): Promise<boolean>;
}

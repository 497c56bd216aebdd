import { addAbortListener } from 'node:events';
import { endsBy } from '../../core/clock.js';
import { hasSettings, isDurable, isTemporaryName, type Spec } from '../../core/destination-spec.js';
import { formatDuration } from '../../core/duration.js';
import { BeanpostError, handled, hasCode } from '../../core/errors.js';
import { describeError } from '../../core/failure.js';
import { randomId } from '../../core/ids.js';
import type { Pauses } from '../pauses.js';
import type { Consumer, Environment, Health, Source } from '../provider.js';
import { Reconnector } from '../reconnector.js';
import { Commits } from './commits.js';
import { Connection, type ConnectionOwner } from './connection.js';
import { RemoteConsumer } from './consumer.js';
import { dial } from './dial.js';
import type { Settings } from './options.js';
import { type Calls, MOST_DECLARED, type Welcome } from './protocol.js';

/** How long a call waits for a connection. */
const CALL_LIMIT = 10_000;
const LEAVING_LIMIT = 2_500;

/** Finds the token for a URL. It is asked at each connection, since a server that starts later may make the token. */
export type TokenSource = (url: string) => Promise<string>;

/** An open remote provider: what outlives any one connection, and is put back in place on each. */
export class Client {
  readonly commits: Commits;
  readonly reconnector: Reconnector<Connection>;
  /** As it was when last reached. */
  server!: Welcome;
  private readonly instance = randomId();
  private readonly declared = new Map<string, Spec>();
  /** Temporary destinations that were removed during a break, which the server may still have. */
  private readonly abandoned = new Set<string>();
  private readonly consumers = new Set<RemoteConsumer>();
  private readonly owner: ConnectionOwner;

  constructor(
    private readonly settings: Settings,
    private readonly tokenFor: TokenSource,
    private readonly environment: Environment,
    pauses: Pauses,
  ) {
    const endpoints = settings.urls.map((name) => ({
      name,
      connect: (signal: AbortSignal) => this.connect(name, signal),
    }));
    this.reconnector = new Reconnector(endpoints, environment, (connection) => this.resume(connection));
    this.commits = new Commits(environment.clock, () => this.problem);
    this.owner = {
      committed: (number, refusal) => this.commits.answer(number, refusal),
      paused: (list) => {
        for (const consumer of this.consumers) consumer.recall();
        pauses.replace(new Map(list));
      },
    };
  }

  get connection(): Connection | undefined {
    const { current } = this.reconnector;
    return current?.hasEnded ? undefined : current;
  }

  health(): Health {
    if (!this.connection) return { connection: 'down', problems: [this.problem] };
    const problems = [...this.consumers].flatMap(({ source, fault }) =>
      fault === undefined ? [] : `"${source.name}" is not being consumed: ${fault}`,
    );
    return { connection: 'up', problems };
  }

  /** Waits out a short reconnection, and repeats `work` if its connection ends under it. */
  async whenConnected<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const deadline = this.environment.clock.elapsed() + CALL_LIMIT;
    for (;;) {
      const connection = this.connection ?? (await this.reconnector.next(deadline));
      if (!connection) throw new BeanpostError('CONNECTION_FAILED', `There is ${this.problem}.`);
      try {
        return await work(connection);
      } catch (error) {
        if (!connection.hasEnded || !hasCode(error, 'CONNECTION_FAILED')) throw error;
      }
    }
  }

  call<Name extends keyof Calls>(name: Name, ...parameters: Parameters<Calls[Name]>): Promise<ReturnType<Calls[Name]>> {
    return this.whenConnected((connection) => connection.call(name, parameters));
  }

  async declare(specs: readonly Spec[]): Promise<void> {
    for (let at = 0; at < specs.length; at += MOST_DECLARED) {
      const some = specs.slice(at, at + MOST_DECLARED);
      await this.call('declare', some);
      for (const spec of some)
        if (spec.kind === 'subscription' || hasSettings(spec) || !this.declared.has(spec.name))
          this.declared.set(spec.name, spec);
    }
  }

  async remove(name: string, discard: boolean, onlySubscription: boolean): Promise<void> {
    if (this.connection || !this.isPassing(name)) await this.call('remove', name, discard, onlySubscription);
    else if (isTemporaryName(name)) this.abandoned.add(name);
    for (const spec of this.declared.values())
      if (spec.name === name || (spec.kind === 'subscription' && spec.topic.name === name))
        this.declared.delete(spec.name);
  }

  async consume(source: Source, wake: () => void): Promise<Consumer> {
    const consumer: RemoteConsumer = new RemoteConsumer(source, wake, {
      environment: this.environment,
      redeclare: (connection) => connection.call('declare', [[this.declared.get(source.name) ?? []].flat()]),
      onClosed: () => this.forget(consumer),
    });
    await this.whenConnected(async (connection) => {
      await consumer.attach(connection);
      if (connection.hasEnded) throw new BeanpostError('CONNECTION_FAILED', await connection.ended);
      this.consumers.add(consumer);
    });
    return consumer;
  }

  async close(): Promise<void> {
    const { clock } = this.environment;
    const leave = async (): Promise<void> => {
      await Promise.all([...this.consumers].map((consumer) => consumer.close()));
      if (this.connection) await Promise.race([this.commits.idle(), this.connection.ended]);
      await this.connection?.call('leave', []);
    };
    await endsBy(clock, clock.elapsed() + LEAVING_LIMIT, leave());
    await this.reconnector.close();
    this.commits.close();
  }

  private get problem(): string {
    return `no connection to ${this.reconnector.fault}`;
  }

  private isPassing(name: string): boolean {
    const spec = this.declared.get(name);
    return spec !== undefined && !isDurable(spec);
  }

  private async connect(url: string, signal: AbortSignal): Promise<Connection> {
    const { clock } = this.environment;
    const { token, connectTimeout } = this.settings;
    // Not `AbortSignal.any`, whose signal would keep each connection in memory after it has ended.
    const attempt = new AbortController();
    addAbortListener(signal, () => attempt.abort(signal.reason));
    const timer = clock.after(connectTimeout, () =>
      attempt.abort(new Error(`no answer in ${formatDuration(connectTimeout)}`)),
    );
    try {
      const caller = { ...this.settings, token: token ?? (await this.tokenFor(url)), instance: this.instance };
      const connection = await dial(url, caller, attempt.signal, (socket, transport) => {
        return new Connection(socket, transport, clock, this.owner);
      });
      const server = await connection.welcome;
      await this.restore(connection, server);
      this.server = server;
      return connection;
    } catch (error) {
      throw attempt.signal.reason ?? error;
    } finally {
      timer.cancel();
    }
  }

  /**
   * Before anything is sent. A store that is the same has what is durable, and declaring that again would undo what others
   * have changed or deleted since.
   */
  private async restore(connection: Connection, { identity }: Welcome): Promise<void> {
    const isSameStore = identity === this.server?.identity;
    const specs = [...this.declared.values()].filter((spec) => !isSameStore || !isDurable(spec));
    const redeclare = (spec: Spec): Promise<void> => this.redeclare(connection, spec);
    // A temporary topic must be its client's again before it takes a subscription.
    await Promise.all(specs.filter(({ kind }) => kind !== 'subscription').map(redeclare));
    await Promise.all(specs.filter(({ kind }) => kind === 'subscription').map(redeclare));
  }

  /** Its consumers go on trying, and the other destinations need not wait for that. */
  private async redeclare(connection: Connection, spec: Spec): Promise<void> {
    await connection.call('declare', [[spec]]).catch((error: unknown) => {
      if (connection.hasEnded) throw error;
      this.environment.log.error({ destination: spec.name, error: describeError(error) }, 'could not declare it again');
    });
  }

  private resume(connection: Connection): void {
    void connection.ended.then(() => {
      this.commits.cutOff();
      for (const consumer of this.consumers) consumer.cutOff();
    });
    for (const consumer of this.consumers) void consumer.resume(connection);
    this.commits.resume(connection.channel, this.server);
    for (const name of this.abandoned) handled(this.call('remove', name, true, false));
    this.abandoned.clear();
  }

  /** A subscription that is not durable has ended with its last consumer. */
  private forget(consumer: RemoteConsumer): void {
    const { name } = consumer.source;
    this.consumers.delete(consumer);
    const hasEnded = this.declared.get(name)?.kind === 'subscription' && this.isPassing(name);
    if (hasEnded && ![...this.consumers].some(({ source }) => source.name === name)) this.declared.delete(name);
  }
}

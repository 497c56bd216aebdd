import { inspect } from 'node:util';
import { Container } from 'inversify';
import { Admin } from '../admin/admin.js';
import { type AsyncApiInfo, toAsyncApi } from '../admin/asyncapi.js';
import type { BeanEntry } from '../container/bean-definition.js';
import type { BeanClass } from '../container/message-driven.js';
import { detached } from '../core/detached.js';
import { BeanpostError, hasCode } from '../core/errors.js';
import { Faults } from '../core/faults.js';
import { parseOptions } from '../core/options.js';
import { Http } from '../server/mount.js';
import type { Messaging } from '../session/messaging.js';
import { Producer } from '../session/producer.js';
import { Session } from '../session/session.js';
import type { SessionOptions } from '../session/session-options.js';
import { type AppOptions, appOptions, blueprintOf, isContainer, type StopOptions, stopOptions } from './app-options.js';
import { type AppHealth, NOT_RUNNING } from './health.js';
import { bindProducer } from './injected-producer.js';
import type { Rig } from './rig.js';
import { Runtime, type StopReport } from './runtime.js';
import { stopOnSignals } from './signals.js';

/** Makes an app. Nothing is checked, opened or run before `start()`. */
export function createApp(options: AppOptions = {}): App {
  return new App(options);
}

export class App extends Producer {
  readonly admin: Admin = new Admin(() => this.running);
  readonly http: Http = new Http(() => (this.hasStopped ? undefined : this.runtime?.http));
  private readonly services: Container;
  private readonly adopt: (messaging: Messaging) => void;
  /** Present from the start on, and after the stop. */
  protected runtime: Runtime | undefined;
  private ownFaults: Faults | undefined;
  private starting: Promise<void> | undefined;
  private stopping: Promise<StopReport> | undefined;
  private hasStopped = false;
  private stopListening: (() => void) | undefined;

  constructor(
    private options: AppOptions,
    private readonly rig: Rig = {},
  ) {
    super();
    this.ownFaults = rig.faults;
    this.services = isContainer(options?.container) ? options.container : new Container();
    this.adopt = bindProducer(this.services, () => this.messaging);
  }

  /** For making it fail on purpose. The app has fault points only if this is read before `start()`. */
  get faults(): Faults {
    this.ownFaults ??= this.starting ? Faults.tooLate() : new Faults();
    return this.ownFaults;
  }

  /** Resolves once every destination is declared and every bean is ready. If it rejects, nothing is left open. */
  start(): Promise<void> {
    if (this.stopping) {
      return Promise.reject(
        new BeanpostError('NOT_RUNNING', 'An app that has stopped cannot start again. Create a new one.'),
      );
    }
    this.starting ??= detached(() => this.startRuntime());
    return this.starting;
  }

  /** Starts no more handlers, lets the running ones finish, and closes everything. Safe to repeat. */
  async stop(options: StopOptions = {}): Promise<StopReport> {
    const { timeout } = parseOptions('stop()', stopOptions, options);
    this.stopping ??= detached(() => this.stopRuntime(timeout));
    return this.stopping;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
  }

  /** What is true at this moment. It asks no broker, so it is safe to call often. */
  health(): AppHealth {
    return this.runtime?.health() ?? NOT_RUNNING;
  }

  /** An AsyncAPI 3 document of its destinations, beans and bridges. It needs no start. */
  asyncapi(info: AsyncApiInfo = {}): object {
    return toAsyncApi(blueprintOf(parseOptions('createApp()', appOptions, this.options)), info);
  }

  createSession(options?: SessionOptions): Session {
    return new Session(this.messaging, options);
  }

  /** Starts a bean in the running app. */
  async addBean(bean: BeanEntry): Promise<void> {
    await detached(() => this.running.addBean(bean));
  }

  /** Stops one bean as `stop()` would. Its queue or durable subscription goes on collecting messages. */
  async removeBean(bean: BeanClass, options: StopOptions = {}): Promise<StopReport> {
    const { timeout } = parseOptions('removeBean()', stopOptions, options);
    return detached(() => this.running.removeBean(bean, timeout));
  }

  /** Takes effect at once. Lowering it interrupts no handler. */
  setConcurrency(bean: BeanClass, concurrency: number): void {
    this.running.container.setConcurrency(bean, concurrency);
  }

  /** Its options can hold a password, so printing or logging an app shows only its health. */
  toJSON(): AppHealth {
    return this.health();
  }

  [inspect.custom](): string {
    return `App ${inspect(this.health())}`;
  }

  /** For the CLI, which runs an app's module with settings of its own. Returns them all, unless it has started already. */
  static configure(app: App, changes: AppOptions = {}): AppOptions | undefined {
    if (app.starting) return undefined;
    app.options = { ...app.options, ...changes };
    return app.options;
  }

  protected get messaging(): Messaging {
    return this.running.messaging;
  }

  protected get running(): Runtime {
    if (this.runtime?.canSend && !this.hasStopped) return this.runtime;
    throw new BeanpostError(
      'NOT_RUNNING',
      this.stopping ? 'The app has stopped.' : 'The app is not running. Await app.start() first.',
    );
  }

  private async startRuntime(): Promise<void> {
    try {
      const options = parseOptions('createApp()', appOptions, this.options);
      this.ownFaults = Faults.withVariable(this.ownFaults);
      const served = {
        admin: this.admin,
        messaging: () => this.messaging,
        health: () => this.health(),
        asyncapi: () => this.asyncapi(),
      };
      this.runtime = new Runtime(options, this.services, served, { ...this.rig, faults: this.ownFaults });
      this.adopt(this.runtime.messaging);
      if (options.stopOnSignals) this.stopListening = stopOnSignals(() => this.stop());
      await this.runtime.start();
    } catch (error) {
      // A stop closes the providers under whatever step was waiting on them, which can fail in any way.
      const wasStopped = this.stopping !== undefined && !hasCode(error, 'STOPPED');
      await this.stop();
      throw wasStopped ? new BeanpostError('STOPPED', 'The app was told to stop.', { cause: error }) : error;
    }
  }

  private async stopRuntime(timeout: number | undefined): Promise<StopReport> {
    const report = await this.runtime?.stop(timeout);
    this.hasStopped = true;
    this.ownFaults?.clear();
    this.stopListening?.();
    return report ?? { unfinished: [] };
  }
}

import type { Runtime } from '../app/runtime.js';
import { displayName, isTemporaryName } from '../core/destination-spec.js';
import type { Faults } from '../core/faults.js';
import { findScope, type Scope } from '../transaction/scope.js';
import type { TestBrokers } from './test-brokers.js';
import type { VirtualClock } from './virtual-clock.js';

/** Something that the app has begun and not finished. */
export interface Work {
  /** The same for as long as it lasts. */
  readonly key: object;
  readonly text: string;
  /** It is known to wait for the clock or for other work, rather than for I/O. */
  readonly isWaiting: boolean;
}

const MOST_LINES = 20;

/** Looks into a test app for what it is doing. Its answers hold once the brokers are quiet. */
export class Workload {
  private readonly sleeps = new Set<{ readonly scope: Scope | undefined }>();

  constructor(
    private readonly runtime: () => Runtime | undefined,
    private readonly brokers: TestBrokers,
    private readonly faults: Faults,
    private readonly clock: VirtualClock,
  ) {}

  /** How many deliveries faults have failed. Each comes back after a moment of real time. */
  get failedDeliveries(): number {
    const failing = this.faults.all.filter(({ point, action }) => point === 'deliver' && action !== 'pause');
    return failing.reduce((sum, { count }) => sum + count, 0);
  }

  /** Notes that the calling code waits for the clock until `sleeping` ends. */
  async noteSleep(sleeping: Promise<void>): Promise<void> {
    const sleep = { scope: findScope(() => true)?.root };
    this.sleeps.add(sleep);
    await sleeping;
    this.sleeps.delete(sleep);
  }

  /** Starts the batches that are waiting to fill. Returns whether there were any. */
  startBatches(): boolean {
    const waiting = this.runtime()?.container.all.filter((dispatcher) => dispatcher.feeder.endWait()) ?? [];
    return waiting.length > 0;
  }

  list(): Work[] {
    const runtime = this.runtime();
    if (!runtime) return [];
    const waits = this.waitsByScope(runtime);
    const running = (scope: Scope, text: string): Work => {
      const wait = waits.get(scope);
      return { key: scope, text: wait ? `${text}, and ${wait}` : text, isWaiting: wait !== undefined };
    };
    const beans = runtime.container.all.flatMap((dispatcher): Work[] => {
      const { bean, runner } = dispatcher;
      const handlers = runner.invocations.map((each) =>
        running(each, `Bean ${bean.name} is handling ${each.delivery.envelope.id} of "${displayName(bean.source)}"`),
      );
      if (handlers.length > 0 || dispatcher.isIdle) return handlers;
      const text = `Bean ${bean.name} is making an instance, committing, or running a hook`;
      return [{ key: dispatcher, text, isWaiting: false }];
    });
    const listeners = [...runtime.messaging.sessions.open].flatMap((session) => {
      const run = session.listening();
      return run ? [running(run.scope, `A listener is handling a message of "${displayName(run.source)}"`)] : [];
    });
    const text = 'onAlert, or the recovery of a database, is running';
    const timed = [...this.clock.running].map((key) => ({ key, text, isWaiting: false }));
    return [...beans, ...listeners, ...timed, ...this.heldCalls()];
  }

  /** For a timeout: the work, and the messages that may explain it. */
  async describe(): Promise<string> {
    const lines = this.list().map(({ text }) => text);
    for (const { admin } of this.brokers.all) {
      // A broker that nothing has used yet is not open.
      for (const name of await (async () => admin.list())().catch(() => [])) {
        const stats = await admin.stats(name);
        if (!stats || stats.kind === 'topic' || isTemporaryName(name) || stats.current + stats.pending === 0) continue;
        const readers = stats.consumers === 0 ? ', and has no consumer' : '';
        lines.push(`"${name}" holds ${stats.current} waiting and ${stats.pending} delayed or in hand${readers}`);
      }
    }
    if (lines.length > MOST_LINES) lines.splice(MOST_LINES / 2, lines.length - MOST_LINES, '…');
    return lines.map((line) => `\n- ${line}`).join('');
  }

  private waitsByScope({ messaging }: Runtime): Map<Scope | undefined, string> {
    const waits = new Map<Scope | undefined, string>();
    for (const { scope } of this.sleeps) waits.set(scope, 'is in app.sleep()');
    for (const { scope, destination } of messaging.requester.all)
      waits.set(scope?.root, `awaits a reply from ${destination.label}`);
    return waits;
  }

  private heldCalls(): Work[] {
    const commits = this.brokers.all.flatMap(({ committing }) => [...committing]);
    const sends = commits.flatMap((key) =>
      key[0] ? [{ key, text: `A send to "${key[0].to.name}" is under way, or held by a quota or threshold` }] : [],
    );
    const pauses = this.faults.all.flatMap((key) =>
      key.paused > 0 ? [{ key, text: `A fault is pausing "${key.point}"` }] : [],
    );
    return [...sends, ...pauses].map((held) => ({ ...held, isWaiting: true }));
  }
}

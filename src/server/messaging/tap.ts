import type { Found } from '../../admin/target.js';
import type { Spec } from '../../core/destination-spec.js';
import { BeanpostError, hasCode } from '../../core/errors.js';
import type { Source } from '../../provider/provider.js';
import type { SendDefinition } from '../../session/compose.js';
import { Intake } from '../../session/intake.js';
import { MessageConsumer } from '../../session/message-consumer.js';
import type { Messaging } from '../../session/messaging.js';
import { Received } from '../../session/received.js';
import { Receiving } from '../../session/receiving.js';
import { parseSessionOptions } from '../../session/session-options.js';
import type { OpenSession } from '../../session/sessions.js';

/** What a call reads. */
export interface Wanted {
  readonly found: Found;
  readonly definition: SendDefinition;
  readonly spec: Spec;
  readonly source: Source;
}

const SETTINGS = parseSessionOptions({ acknowledge: 'client' });

/**
 * A session with one consumer, which the calls that read the same share. It is put together here, since
 * `createConsumer` would declare the destination, and so replace settings that another process has given it.
 */
export class Tap {
  /** The calls that wait on it, and the leases that it has given. */
  uses = 0;
  readonly opened: Promise<void>;
  private readonly receiving: Receiving;
  private readonly intake: Intake;
  private readonly consumer: MessageConsumer;
  private readonly session: OpenSession;

  constructor(
    private readonly messaging: Messaging,
    readonly wanted: Wanted,
    /** Resolves once the consumers that could be in its way have closed. */
    turn: Promise<unknown>,
    onStop: () => void,
  ) {
    const { found, definition, spec } = wanted;
    this.receiving = new Receiving(messaging, SETTINGS, () => undefined);
    this.intake = new Intake({ definition, link: found.link }, spec, this.receiving.custody, messaging);
    this.consumer = new MessageConsumer(this.intake, this.receiving);
    this.session = {
      beginClosing: () => this.intake.wake(),
      idle: async () => {},
      listening: () => undefined,
      abort: () => {
        onStop();
        return this.close();
      },
    };
    messaging.sessions.open.add(this.session);
    this.opened = turn.then(() => this.connect());
  }

  async receive(timeout: number, signal: AbortSignal): Promise<Received | undefined> {
    await this.opened;
    return Received.of(await this.consumer.receive({ timeout, signal }));
  }

  async close(): Promise<void> {
    this.receiving.custody.giveBack(new BeanpostError('STOPPED', 'The app is stopping.'), true);
    await this.intake.close().finally(() => this.messaging.sessions.open.delete(this.session));
  }

  private async connect(): Promise<void> {
    const { found, spec, source } = this.wanted;
    const { link } = found;
    const hasSelector = spec.kind === 'subscription' && spec.selector !== undefined;
    if (!hasSelector && (await link.provider.admin.stats(spec.name))?.kind === spec.kind) {
      try {
        return await this.intake.connect(source);
      } catch (error) {
        // RabbitMQ's provider consumes only what it has declared itself.
        if (!hasCode(error, 'UNKNOWN_DESTINATION')) throw error;
      }
    }
    await link.declare([spec]);
    await this.intake.connect(source);
  }
}

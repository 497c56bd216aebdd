import type { DestinationSpec, Spec } from '../../core/destination-spec.js';
import { createEnvelope, type Envelope } from '../../core/message.js';
import type {
  Capabilities,
  Consumer,
  Delivery,
  Environment,
  Outgoing,
  Provider,
  Settlement,
  Stats,
} from '../../provider/provider.js';
import { type Selector, selectorOf } from '../../selector/selector.js';
import { assertHas, eventually } from './assertions.js';
import { Skipped } from './cases.js';

type Settings = Omit<DestinationSpec, 'kind' | 'name'>;
export type Sending = Partial<Envelope> & Partial<Pick<Outgoing, 'role' | 'due' | 'deduplicate'>>;

export const queueSpec = (name: string, settings?: Settings): DestinationSpec => ({ kind: 'queue', name, ...settings });
export const topicSpec = (name: string, settings?: Settings): DestinationSpec => ({ kind: 'topic', name, ...settings });

export function envelopeOf(id: string, fields: Partial<Envelope> = {}): Envelope {
  const body = { payload: id, contentType: 'text/plain', ...fields };
  return createEnvelope(id, fields.timestamp ?? 1_700_000_000_000, body, fields);
}

export function outgoing(to: DestinationSpec, id: string, sending: Sending = {}): Outgoing {
  const { role = 'send', due, deduplicate = false, ...fields } = sending;
  return { to, role, due, deduplicate, envelope: envelopeOf(id, fields) };
}

export const acknowledge = (delivery: Delivery): Settlement => ({ kind: 'acknowledge', delivery });
export const release = (delivery: Delivery): Settlement => ({ kind: 'release', delivery });

export function retry(delivery: Delivery, delay = 0): Settlement {
  return { kind: 'retry', delivery, delay, attempts: delivery.attempts + 1, firstError: undefined };
}

export const idsOf = (deliveries: readonly Delivery[]): string[] => deliveries.map(({ envelope }) => envelope.id);
export const numbered = (prefix: string, count: number): string[] =>
  Array.from({ length: count }, (_, n) => prefix + n);

export const typeSelector = (type: string): Selector | undefined => selectorOf(`JMSType = '${type}'`);

/** Pulls as a container does: at once, and then only from inside `wake`. A lost wake therefore hangs the test. */
export class Reader {
  consumer!: Consumer;
  onWake = (): void => {};

  take(count: number): Promise<Delivery[]> {
    return new Promise((resolve) => {
      const taken = this.pull(count, () => resolve(taken));
    });
  }

  async next(): Promise<Delivery> {
    return (await this.take(1))[0] as Delivery;
  }

  /** The list grows as messages come, up to `count`. */
  pull(count: number, onComplete = (): void => {}): Delivery[] {
    const taken: Delivery[] = [];
    this.onWake = () => {
      while (taken.length < count) {
        const delivery = this.consumer.next();
        if (!delivery) return;
        taken.push(delivery);
      }
      queueMicrotask(onComplete);
    };
    this.onWake();
    return taken;
  }

  close(): Promise<void> {
    return this.consumer.close();
  }
}

/** One provider at a time on one broker. */
export class Rig {
  provider!: Provider;

  constructor(
    readonly create: () => Provider,
    readonly environment: Environment,
    private readonly specs: readonly Spec[],
  ) {}

  async open(specs: readonly Spec[] = this.specs): Promise<void> {
    this.provider = this.create();
    await this.provider.open(this.environment);
    await this.provider.declare(specs);
  }

  /** Declares the same destinations again, unless given others. */
  async restart(specs: readonly Spec[] = this.specs): Promise<void> {
    await this.provider.close();
    await this.open(specs);
  }

  /** Skips the case unless the provider declares this capability. */
  needs(capability: keyof Capabilities): void {
    if (!this.provider.capabilities[capability]) throw new Skipped(`the provider does not declare "${capability}"`);
  }

  send(to: DestinationSpec, ids: string | readonly string[], sending?: Sending): Promise<void> {
    const sends = [ids].flat().map((id) => outgoing(to, id, sending));
    return this.provider.commit(sends, []);
  }

  settle(...settlements: Settlement[]): Promise<void> {
    return this.provider.commit([], settlements);
  }

  async read({ name }: { name: string }, selector?: Selector): Promise<Reader> {
    const reader = new Reader();
    reader.consumer = await this.provider.consume({ name, selector }, () => reader.onWake());
    return reader;
  }

  /** Takes and acknowledges everything up to a marker sent now, which shows what is absent without waiting for time. */
  async drain(to: DestinationSpec, reader?: Reader): Promise<Delivery[]> {
    const from = reader ?? (await this.read(to));
    await this.send(to, 'marker');
    const deliveries: Delivery[] = [];
    for (;;) {
      const delivery = await from.next();
      await this.settle(acknowledge(delivery));
      if (delivery.envelope.id === 'marker') break;
      deliveries.push(delivery);
    }
    if (!reader) await from.close();
    return deliveries;
  }

  stats({ name }: { name: string }): Promise<Stats | undefined> {
    return this.provider.admin.stats(name);
  }

  reaches(destination: { name: string }, stats: Partial<Stats>): Promise<void> {
    return eventually(async () => assertHas(await this.stats(destination), stats));
  }

  async browse({ name }: { name: string }): Promise<Delivery[]> {
    const items: Delivery[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.provider.admin.browse(name, { cursor, limit: 1000 });
      items.push(...page.items);
      cursor = page.cursor;
    } while (cursor !== undefined);
    return items;
  }
}

export interface ProviderTrial {
  /** Opens a provider on a new, empty broker, and declares these. It is closed when the case ends. */
  start(...specs: Spec[]): Promise<Rig>;
}

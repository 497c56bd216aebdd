import { mkdir, readdir } from 'node:fs/promises';
import type { BridgeStatus } from '../bridge/running-bridge.js';
import type { BeanContainer } from '../container/bean-container.js';
import type { BeanStatus } from '../container/bean-status.js';
import { type Destination, DestinationDefinition, definitionOf } from '../core/destination.js';
import { hasSettings, withoutParkingSuffix } from '../core/destination-spec.js';
import { detached } from '../core/detached.js';
import { BeanpostError } from '../core/errors.js';
import { timedId } from '../core/ids.js';
import { invalidOption, isHeaderText, optionsOf, parseOptions, suggest } from '../core/options.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import { PAUSES } from '../provider/pauses.js';
import type { Delivery, Outgoing, Stats } from '../provider/provider.js';
import { composeSend, weightOf } from '../session/compose.js';
import type { Messaging } from '../session/messaging.js';
import * as schemas from './admin-options.js';
import { jsonSchemaOf } from './asyncapi.js';
import { type BrowsedMessage, browsed } from './browsed.js';
import type { ConnectionStatus, Connections } from './connections.js';
import { type FailureReport, groupFailures } from './failures.js';
import { type ImportSource, importLines } from './import.js';
import { renderMetrics } from './metrics.js';
import {
  type DestinationStats,
  type DestinationStatus,
  detailsOf,
  type Overview,
  type ProviderStatus,
  providerStatus,
} from './overview.js';
import { pagesOf } from './pages.js';
import { rawSendTo } from './raw-send.js';
import { piecesOf } from './records.js';
import { moveOf, replay } from './replay.js';
import { matcherOf, type Selection } from './selection.js';
import { takeOut } from './take-out.js';
import { type AdminTarget, type Clearance, definitionNamed, type Found, formatOf } from './target.js';

export interface BrowsePage {
  readonly messages: BrowsedMessage[];
  /** `undefined` on the last page. */
  readonly cursor: string | undefined;
}

export interface RequestStats {
  readonly pending: number;
  /** Replies that were dropped because their caller had stopped waiting. */
  readonly lateReplies: number;
}

/** What the operations need of a running app. */
export interface AdminParts {
  readonly messaging: Messaging;
  readonly container: BeanContainer;
  readonly overview: Overview;
  /** Present if the app serves its broker. */
  readonly connections: Connections | undefined;
  locate(name: string, provider: ProviderChoice | undefined): Promise<AdminTarget>;
  bridges(): BridgeStatus[];
}

type Named = Destination | string;

const EMPTY = {
  current: 0,
  pending: 0,
  total: 0,
  bytes: 0,
  pendingBytes: 0,
  totalBytes: 0,
  consumers: 0,
  subscriptions: [],
};
const ALL = (): boolean => true;

/** Looks into and repairs an app's destinations. A subscription is named `<topic>.<subscription>`. */
export class Admin {
  constructor(
    private readonly parts: () => AdminParts,
    private readonly provider?: ProviderChoice,
    private readonly clearance?: Clearance,
  ) {}

  /** For the HTTP side: the same operations, on behalf of a user. */
  static within(admin: Admin, clearance: Clearance): Admin {
    return new Admin(admin.parts, admin.provider, clearance);
  }

  /** For the HTTP side's own operations. */
  static find(admin: Admin, destination: Named): Promise<Found> {
    return admin.find(destination);
  }

  static servesBroker(admin: Admin): boolean {
    return admin.parts().connections !== undefined;
  }

  /** The same operations on one provider, for a name that the app uses on several. It also takes a name from `providers()`. */
  on(provider: ProviderChoice): Admin {
    return new Admin(this.parts, provider, this.clearance);
  }

  async providers(): Promise<ProviderStatus[]> {
    return Promise.all(this.parts().messaging.links.all.map(providerStatus));
  }

  /** Queues, topics and subscriptions, by name. After half a minute without a call, it takes 250 ms to measure rates. */
  async destinations(): Promise<DestinationStatus[]> {
    const { overview, messaging } = this.parts();
    const only = this.provider === undefined ? undefined : messaging.links.of(this.provider).name;
    return (await overview.statuses()).filter(({ provider }) => provider === (only ?? provider));
  }

  async stats(destination: Named): Promise<DestinationStats> {
    const { link, name, kind, stats } = await this.find(destination);
    return detailsOf(link.provider, name, stats ?? { kind, ...EMPTY }, this.parts().messaging.environment.clock.now());
  }

  /** The JSON Schema of its bodies, if the app has one for it. */
  async schema(destination: Named): Promise<object | undefined> {
    const { definition } = await this.find(destination);
    return definition && jsonSchemaOf(definition.body);
  }

  /** Declares a queue or topic in the running app, as `destinations` does at start. */
  async create(destination: Destination): Promise<void> {
    const definition = definitionOf('create()', destination);
    const { links, targets } = this.parts().messaging;
    await detached(() => targets.declare({ definition, link: links.of(this.provider ?? definition.provider) }));
  }

  /**
   * Deletes a queue, a subscription, or a topic with its subscriptions. It is refused while there is a consumer. Its
   * error and expiration destinations stay, and a later send declares it anew.
   */
  async delete(destination: Named, options: schemas.DeleteOptions = {}): Promise<void> {
    const { force } = parseOptions('delete()', schemas.deleteOptions, options);
    const { link, name, stats } = await this.find(destination);
    await link.provider.remove(name, force);
    for (const each of [name, ...(stats?.subscriptions ?? [])]) this.parts().messaging.targets.forget(link, each);
  }

  /** Lists messages, oldest first. On the built-in provider that changes nothing; on RabbitMQ it takes them for a moment. */
  async browse(destination: Named, options: schemas.BrowseOptions = {}): Promise<BrowsePage> {
    const { cursor, limit, ...selection } = parseOptions('browse()', schemas.browseOptions, options);
    const found = await this.find(destination);
    if (!found.stats) return { messages: [], cursor: undefined };
    const page = await found.link.provider.admin.browse(
      found.name,
      { cursor, limit },
      { matches: matcherOf(selection) },
    );
    const given = destination instanceof DestinationDefinition ? destination : undefined;
    return {
      messages: page.items.map((each) => browsed(each, given ?? formatOf(found, each.envelope))),
      cursor: page.cursor,
    };
  }

  /** Groups the messages of an error or expiration destination by their cause. */
  async failures(destination: Named): Promise<FailureReport> {
    return groupFailures(pagesOf(await this.find(destination)));
  }

  /** Sends parked messages back to where they failed, with fresh attempts and no expiry. Resolves to how many. */
  async replay(destination: Named, options: schemas.ReplayOptions = {}): Promise<number> {
    const { body, bytes, ...checked } = parseOptions('replay()', schemas.replayOptions, options);
    const edit = bytes !== undefined ? { bytes } : body !== undefined ? { body } : undefined;
    return replay(await this.find(destination), { ...checked, matches: matcherOf(checked) ?? ALL }, edit);
  }

  /** Moves waiting and delayed messages to a destination that exists. Resolves to how many. */
  async move(from: Named, to: Named, options: schemas.SelectionOptions = {}): Promise<number> {
    const checked = parseOptions('move()', schemas.selectionOptions, options);
    this.clearance?.checkMove(nameOf(to));
    const [source, target] = [await this.find(from), await this.find(to)];
    if (source.link === target.link && source.name === target.name)
      throw invalidOption('move()', 'both ends are the same');
    if (target.kind === 'topic' && !target.stats?.subscriptions.length)
      throw invalidOption(
        'move()',
        `topic "${target.name}" has no subscription that this app knows, so the messages could be lost`,
      );
    const { clock } = this.parts().messaging.environment;
    const sendsFor = (delivery: Delivery): Outgoing[] => [moveOf(delivery, target, clock.now())];
    return takeOut(source, { ...checked, matches: matcherOf(checked) ?? ALL, sendsFor, to: target.link.provider });
  }

  /** Deletes waiting and delayed messages. Resolves to how many. */
  async purge(destination: Named, options: schemas.SelectionOptions = {}): Promise<number> {
    const checked = parseOptions('purge()', schemas.selectionOptions, options);
    return takeOut(await this.find(destination), {
      ...checked,
      matches: matcherOf(checked) ?? ALL,
      sendsFor: () => [],
    });
  }

  /** Sends a body that is already encoded, once the destination's schema has accepted it. Resolves to its id. */
  async send(destination: Named, bytes: string | Uint8Array, options: schemas.RawSendOptions = {}): Promise<string> {
    const { payload } = parseOptions('send()', optionsOf({ payload: schemas.payloadOption }), { payload: bytes });
    const { contentType, ...checked } = parseOptions('send()', schemas.rawSendOptions, options);
    const found = await this.find(destination);
    const { definition, body, options: headers } = rawSendTo('send()', found, { payload, contentType }, checked);
    const { messaging } = this.parts();
    const now = messaging.environment.clock.now();
    const outgoing = composeSend(definition, body, headers, headers.id ?? timedId(now), now);
    this.clearance?.checkSend(outgoing);
    return messaging.post(undefined, found.link, outgoing, weightOf(body, outgoing));
  }

  /** The messages that are there now, as JSON Lines, in pieces of whole lines. It removes none. */
  async *export(destination: Named, options: Selection = {}): AsyncGenerator<string, void> {
    const matches = matcherOf(parseOptions('export()', schemas.exportOptions, options));
    const found = await this.find(destination);
    const { reach = Number.POSITIVE_INFINITY } = found.link.provider.admin;
    if ((found.stats?.current ?? 0) > reach) {
      const message = `"${found.name}" holds over ${reach} messages, which is as deep as its provider can be looked into. Bridge it to a built-in broker, and export that.`;
      throw new BeanpostError('UNSUPPORTED', message);
    }
    for await (const page of pagesOf(found, matches)) yield* piecesOf(page);
  }

  /** Stores the messages of JSON Lines, unless any line is bad. Resolves to how many. */
  async import(destination: Named, source: ImportSource, options: schemas.ImportOptions = {}): Promise<number> {
    const { fromLine, ...work } = parseOptions('import()', schemas.importOptions, options);
    return importLines(await this.find(destination), typeof source === 'string' ? [source] : source, fromLine, work);
  }

  /** It lasts until it is resumed, in every process and through restarts. */
  async pause(destination: Named, flow: schemas.Flow = 'consumption'): Promise<void> {
    parseOptions('pause()', schemas.flowOptions, { flow });
    const { link, name, kind, stats, definition } = await this.find(destination);
    if (kind === 'subscription' && flow === 'production')
      throw invalidOption('pause()', `"${name}" is a subscription; pause the production of its topic`);
    if (!stats && definition) await link.declare([definition.spec]);
    await link.provider.pauses.set(name, [flow], true);
  }

  /** Default: every flow. */
  async resume(destination: Named, flow?: schemas.Flow): Promise<void> {
    parseOptions('resume()', schemas.flowOptions, { flow });
    const { link, name } = await this.find(destination);
    const pauses = flow === undefined ? PAUSES : flow === 'production' ? ([flow, 'outage'] as const) : [flow];
    if (link.provider.pauses.of(name).length > 0) await link.provider.pauses.set(name, pauses, false);
  }

  /** Copies a file store, while it is in use, into a directory that is new or empty. `file:<directory>` then opens the copy. */
  async backup(directory: string): Promise<void> {
    const link = this.parts().messaging.links.of(this.provider);
    if (!link.provider.admin.backup) {
      throw new BeanpostError(
        'UNSUPPORTED',
        "Only a file store can be backed up here. Use its server's own tools, or export each destination.",
      );
    }
    await link.open();
    await mkdir(directory, { recursive: true, mode: 0o700 });
    if ((await readdir(directory)).length > 0)
      throw invalidOption('backup()', `${directory} is not empty; name a new directory`);
    await link.provider.admin.backup(directory);
  }

  /** Each bean of this process: its pool, its counts, its breaker, and the handlers that are running now. */
  async beans(): Promise<BeanStatus[]> {
    return this.parts().container.statuses();
  }

  /** In this process, until it restarts. Lowering it interrupts no handler. */
  async setConcurrency(bean: string, concurrency: number): Promise<void> {
    this.parts().container.setConcurrency(bean, concurrency);
  }

  /** Ends a suspension by the bean's breaker, without waiting for a probe. What has failed so far then uses up its attempts. */
  async resumeBean(bean: string): Promise<void> {
    this.parts().container.get(bean).breaker.overrule();
  }

  async bridges(): Promise<BridgeStatus[]> {
    return this.parts().bridges();
  }

  /** The processes that are connected to the broker that this app serves. */
  async connections(): Promise<ConnectionStatus[]> {
    return this.parts().connections?.list() ?? [];
  }

  /** Puts its messages back, uncharged. A client that is alive connects again; to keep it out, change its token. */
  async closeConnection(clientId: string): Promise<void> {
    if (await this.parts().connections?.close(clientId)) return;
    const known = (await this.connections()).map((each) => each.clientId);
    throw new BeanpostError(
      'UNKNOWN_CONNECTION',
      `There is no connection "${clientId}" (${suggest(String(clientId), known)}).`,
    );
  }

  async requests(): Promise<RequestStats> {
    const { pending, lateReplies } = this.parts().messaging.requester;
    return { pending, lateReplies };
  }

  /** In Prometheus's text format. */
  async metrics(): Promise<string> {
    const [providers, destinations, beans, bridges] = await Promise.all([
      this.providers(),
      this.parts().overview.summaries(),
      this.beans(),
      this.bridges(),
    ]);
    return renderMetrics({ providers, destinations, beans, bridges });
  }

  private async find(destination: Named): Promise<Found> {
    const name = nameOf(destination);
    const given = destination instanceof DestinationDefinition ? destination : undefined;
    const target = await this.parts().locate(name, this.provider ?? given?.provider);
    const { clearance } = this;
    const { admin } = target.link.provider;
    const stats = isHeaderText(name) ? await admin.stats(name) : undefined;
    const known = definitionNamed(target, name, stats?.kind);
    const definition = given && (hasSettings(given.spec) || given.body.settings.schema) ? given : (known ?? given);
    const kind: Stats['kind'] = stats?.kind ?? definition?.kind ?? 'queue';
    const isAwaited = async (): Promise<boolean> =>
      name !== withoutParkingSuffix(name) &&
      isHeaderText(name) &&
      (await admin.stats(withoutParkingSuffix(name))) !== undefined;
    if (stats || definition || (await isAwaited())) return { ...target, name, kind, stats, definition, clearance };
    const others = (await admin.list()).filter((other) => clearance?.sees(other) ?? true);
    throw new BeanpostError('UNKNOWN_DESTINATION', `There is no destination "${name}" (${suggest(name, others)}).`);
  }
}

function nameOf(destination: Named): string {
  return typeof destination === 'string' ? destination : String(destination?.name);
}

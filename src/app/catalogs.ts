import type { AdminTarget } from '../admin/target.js';
import type { BridgeDefinition, End } from '../bridge/bridge-options.js';
import type { BeanDefinition } from '../container/bean-definition.js';
import { type DestinationDefinition, definitionOf } from '../core/destination.js';
import {
  type DestinationSpec,
  hasSettings,
  isTemporaryName,
  type Spec,
  withoutParkingSuffix,
} from '../core/destination-spec.js';
import type { ProviderChoice } from '../core/provider-choice.js';
import type { Provider } from '../provider/provider.js';
import type { Link, Links } from '../session/link.js';
import type { Target, Targets } from '../session/targets.js';
import type { Brokers } from '../transaction/relay.js';
import { Catalog } from './catalog.js';

/** Which destinations an app has on which provider. */
export class Catalogs implements Targets, Brokers {
  private targets = new WeakMap<DestinationDefinition, Target>();
  private readonly catalogs = new Map<Link, Catalog>();
  private readonly declaring = new Map<Link, Promise<void>>();

  constructor(private readonly links: Links) {}

  of(owner: string, destination: unknown): Target {
    const given = definitionOf(owner, destination);
    let target = this.targets.get(given);
    if (!target) {
      const link = this.links.of(given.provider);
      target = { definition: this.on(link).resolve(given), link };
      if (!isTemporaryName(given.name)) this.targets.set(given, target);
    }
    return target;
  }

  async declare({ definition, link }: Target): Promise<void> {
    await link.declare(this.on(link).plan(definition));
    this.on(link).add(definition);
    this.noteDeclared(definition);
  }

  consume(
    { definition, link }: Target,
    source: Spec,
    noLocal: boolean | undefined,
    open: () => Promise<void>,
  ): Promise<void> {
    return this.withNoLocal(link, source, noLocal, async () => {
      const specs = this.on(link).plan(definition, source);
      // A temporary destination is declared once, by its session, so that nothing brings back one that has ended.
      await link.declare(specs.filter((spec) => spec.kind === 'subscription' || !isTemporaryName(spec.name)));
      this.on(link).add(definition, source);
      this.noteDeclared(definition);
      await open();
    });
  }

  forget(link: Link, name: string): void {
    this.on(link).forget(name);
    if (!isTemporaryName(name)) this.targets = new WeakMap();
  }

  essential(): Provider[] {
    return this.links.all.filter((link) => link.isEssential).map((link) => link.provider);
  }

  ready(provider: Provider): Promise<void> {
    return this.links.to(provider).ready();
  }

  settle(provider: Provider, given: DestinationSpec): DestinationSpec {
    const known = this.on(this.links.to(provider)).specOf(given.name);
    return known?.kind === given.kind && hasSettings(known) ? known : given;
  }

  addDestination(destination: DestinationDefinition): Link {
    const link = this.links.of(destination.provider);
    this.on(link).add(destination);
    return link;
  }

  addBean(bean: BeanDefinition): Link {
    const link = this.links.of(bean.provider);
    this.on(link).assertSameSelector(bean.source);
    this.on(link).addBean(bean);
    this.on(link).setNoLocal(bean.source, bean.options.noLocal);
    return link;
  }

  addBridge({ from, to, source }: BridgeDefinition): void {
    const link = this.links.of(from.provider);
    this.on(link).assertSameSelector(source);
    this.on(link).add(from.destination, source);
    // The app may start without this provider, and then send to the topic before the bridge has reached it.
    if (source.kind === 'subscription' && !link.isEssential) link.prepare = () => this.declareOn(link);
    this.on(this.links.of(to.provider)).add(to.destination);
  }

  /** An end that is a bare `queue(name)` takes the known settings, as a send does, so that it keeps its units of order. */
  resolveBridge(bridge: BridgeDefinition): BridgeDefinition {
    const resolve = ({ destination, provider }: End): End => ({
      destination: this.on(this.links.of(provider)).resolve(destination),
      provider,
    });
    return { ...bridge, from: resolve(bridge.from), to: resolve(bridge.to) };
  }

  /** Opens the provider, and declares all that has been added for it. After a failure, the next call tries again. */
  declareOn(link: Link): Promise<void> {
    let declaring = this.declaring.get(link);
    if (!declaring) {
      declaring = link.declare(this.on(link).all());
      declaring.catch(() => this.declaring.delete(link));
      this.declaring.set(link, declaring);
    }
    return declaring;
  }

  /** For a bean that joins a running app. */
  async joinBean(bean: BeanDefinition, start: () => Promise<void>): Promise<Link> {
    const link = this.links.of(bean.provider);
    await this.withNoLocal(link, bean.source, bean.options.noLocal, async () => {
      await link.declare(this.on(link).planBean(bean));
      this.on(link).addBean(bean);
      this.noteDeclared(bean.destination);
      await start();
    });
    return link;
  }

  /** With no provider named, it is the app's own, unless only another is known to have the destination. */
  async locate(name: string, provider: ProviderChoice | undefined): Promise<AdminTarget> {
    const knows = (link: Link): boolean => [name, withoutParkingSuffix(name)].some((each) => this.on(link).knows(each));
    const link = provider === undefined ? (this.links.all.find(knows) ?? this.links.main) : this.links.of(provider);
    await link.open();
    return { link, definitions: this.on(link).definitions };
  }

  all(): AdminTarget[] {
    return this.links.all.map((link) => ({ link, definitions: this.on(link).definitions }));
  }

  /** A consumer that is refused must not change what the subscription gets. A new one leaves out our sends from its start. */
  private async withNoLocal(
    link: Link,
    source: Spec,
    noLocal: boolean | undefined,
    open: () => Promise<void>,
  ): Promise<void> {
    const catalog = this.on(link);
    const isEarly = noLocal === true && !catalog.knows(source.name) && catalog.setNoLocal(source, true);
    try {
      await open();
    } catch (error) {
      if (isEarly) catalog.setNoLocal(source, false);
      throw error;
    }
    catalog.setNoLocal(source, noLocal);
  }

  /** A bare reference that was resolved before must take the settings that are known now. */
  private noteDeclared({ spec }: DestinationDefinition): void {
    if (hasSettings(spec) && !isTemporaryName(spec.name)) this.targets = new WeakMap();
  }

  private on(link: Link): Catalog {
    const catalog = this.catalogs.get(link) ?? new Catalog();
    this.catalogs.set(link, catalog);
    return catalog;
  }
}

import {
  Container,
  type Newable,
  type PlanBindingInspection,
  type PlanServiceInspection,
  type ServiceIdentifier,
} from 'inversify';
import type { Logger } from 'pino';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { Session } from '../session/session.js';
import type { BeanDefinition } from './bean-definition.js';
import {
  assertInjectable,
  classesNeededBy,
  hasAsyncPostConstruct,
  INJECT_LIST_FIX,
  prepareClass,
  runPreDestroy,
} from './class-metadata.js';
import { standInFor } from './per-message.js';
import { buildForMessage, isPerMessage } from './service.js';

/** A class with scope 'message'. */
interface PerMessage {
  readonly standIn: object;
  readonly needs: readonly PlanServiceInspection[];
  /** Higher than that of each per-message class that it depends on. */
  rank: number;
}

/** The inspection of one bean's graph. It is not shared, so a bean that is refused leaves no mark on the next. */
interface Walk {
  readonly seen: Set<number | PerMessage>;
  /** What per-message services depend on. They are made in the middle of a handler, so these must be ready by then. */
  readonly prerequisites: PlanServiceInspection[];
}

/** Builds beans and their services, in a child of the user's container where an unbound class is a singleton. */
export class Injector {
  private readonly container: Container;
  private readonly perMessage = new Map<Newable, PerMessage>();
  private readonly shadowed = new Map<ServiceIdentifier, PerMessage>();
  private readonly transientIds = new Map<Newable, symbol>();
  private readonly ownedTypes = new Set<Newable>();
  /** The singletons that no container of the user's owns, in the order they became ready. */
  private readonly owned: [Newable, unknown][] = [];
  private lastRank = 0;
  private closed = false;

  constructor(
    private readonly parent: Container,
    private readonly log: Logger,
  ) {
    this.container = new Container({ parent, autobind: true, defaultScope: 'Singleton' });
    this.container
      .bind(Session)
      .toConstantValue(standInFor(Session, (invocation) => invocation.instance.session) as Session);
  }

  /** Checks the bean's whole graph of dependencies, and returns a function that makes an instance. */
  factoryFor({ type, name }: BeanDefinition): () => Promise<object> {
    try {
      const { id, needs } = this.bindTransient(type);
      const walk: Walk = { seen: new Set(), prerequisites: [] };
      for (const need of needs) this.inspect(need, walk);
      const build = async (): Promise<object> => {
        for (const prerequisite of walk.prerequisites.splice(0)) await this.resolve(prerequisite);
        return this.container.getAsync<object>(id);
      };
      return () => build().catch(rethrowOriginal);
    } catch (cause) {
      throw cause instanceof BeanpostError ? cause : unbuildable(name, cause);
    }
  }

  /** Runs `preDestroy` on the services that it made, each before those that it depends on. */
  async close(): Promise<void> {
    this.closed = true;
    for (const [type, service] of this.owned.splice(0).reverse()) await destroy(type, service, this.log);
  }

  private resolve({ serviceIdentifier, name, tags }: PlanServiceInspection): Promise<unknown> {
    const [tag] = [...tags].map(([key, value]) => ({ key, value }));
    return this.container.getAllAsync(serviceIdentifier, { name, tag });
  }

  /** The child's own `isBound` would bind the class, in order to say yes. */
  private isBound(type: Newable): boolean {
    return type === Session || this.parent.isBound(type);
  }

  private bindTransient(type: Newable): { id: symbol; needs: PlanServiceInspection[] } {
    // A class that nobody has bound may have no decorator to prepare it, and inversify reads it while planning.
    const classes = new Set([type]);
    for (const each of classes) {
      prepareClass(each);
      for (const needed of classesNeededBy(each)) if (!this.isBound(needed)) classes.add(needed);
    }
    assertInjectable(type);
    const id = this.transientIds.get(type) ?? Symbol(type.name);
    if (!this.transientIds.has(type)) this.container.bind(id).to(type).inTransientScope();
    this.transientIds.set(type, id);
    return { id, needs: bindingsOf(this.container.inspectCurrentPlan(id).root).flatMap(needsOf) };
  }

  private inspect(service: PlanServiceInspection, walk: Walk): void {
    const bindings = bindingsOf(service);
    for (const binding of bindings) {
      if (binding.type === 'Instance' && isPerMessage(binding.implementationType))
        this.shadowWithStandIn(service, binding.implementationType);
    }
    const perMessage = this.shadowed.get(service.serviceIdentifier);
    if (perMessage) this.inspectPerMessage(perMessage, walk);
    else for (const binding of bindings) this.inspectBinding(binding, walk);
  }

  private inspectBinding(binding: PlanBindingInspection, walk: Walk): void {
    if (walk.seen.has(binding.id)) return;
    walk.seen.add(binding.id);
    if (binding.type === 'Instance') {
      const { implementationType: type, serviceIdentifier: id, scope } = binding;
      assertInjectable(type);
      if (scope === 'Singleton' && !this.parent.isBound(id) && id === type) this.own(type);
    }
    for (const need of needsOf(binding)) this.inspect(need, walk);
  }

  private inspectPerMessage(service: PerMessage, walk: Walk): void {
    if (walk.seen.has(service)) return;
    walk.seen.add(service);
    for (const need of service.needs) this.inspect(need, walk);
    walk.prerequisites.push(...service.needs);
    service.rank ||= ++this.lastRank;
  }

  private own(type: Newable): void {
    if (this.ownedTypes.has(type)) return;
    this.ownedTypes.add(type);
    this.container.onActivation(type, (_, service) => {
      if (this.closed) void destroy(type, service, this.log);
      else this.owned.push([type, service]);
      return service;
    });
  }

  private shadowWithStandIn(
    { serviceIdentifier: id, isMultiple, name, tags }: PlanServiceInspection,
    type: Newable,
  ): void {
    if (isMultiple || name !== undefined || tags.size > 0) {
      const fix = `Bind it with toService(${type.name}) instead of to(${type.name}).`;
      throw new BeanpostError(
        'INVALID_BEAN',
        `${type.name} has scope 'message', and a named, tagged or multiple binding. ${fix}`,
      );
    }
    if (this.shadowed.has(id)) return;
    const service = this.perMessage.get(type) ?? this.definePerMessage(type);
    if (this.container.isCurrentBound(id)) this.container.unbind(id);
    this.container.bind(id).toDynamicValue(() => service.standIn);
    this.shadowed.set(id, service);
  }

  private definePerMessage(type: Newable): PerMessage {
    const { id, needs } = this.bindTransient(type);
    if (hasAsyncPostConstruct(type)) {
      throw new BeanpostError(
        'INVALID_BEAN',
        `${type.name} has scope 'message', so it is made on first use and its postConstruct cannot be async. Do that work in a method that the handler awaits.`,
      );
    }
    const build = (): object => {
      try {
        return this.container.get<object>(id);
      } catch (error) {
        return rethrowOriginal(error);
      }
    };
    const standIn = standInFor(type, (invocation) => {
      if (invocation.hasEnded && !invocation.isDisposing) return undefined;
      invocation.services ??= new Map();
      let made = invocation.services.get(type);
      if (!made) {
        made = { type, instance: buildForMessage(build), rank: service.rank, disposed: false };
        invocation.services.set(type, made);
      }
      return made.instance;
    });
    const service: PerMessage = { standIn, needs, rank: 0 };
    this.perMessage.set(type, service);
    return service;
  }
}

/** Inversify wraps what a `postConstruct` throws in an error that does not say what went wrong. */
function rethrowOriginal(error: unknown): never {
  const isWrapper = error instanceof Error && 'cause' in error && error.message.includes('@postConstruct decorated');
  throw isWrapper ? error.cause : error;
}

function unbuildable(bean: string, cause: unknown): BeanpostError {
  const { message } = describeError(cause);
  // Inversify's advice for this works only with legacy decorators.
  const undescribed = /missing metadata on type "(.+?)"/.exec(message)?.[1];
  const fault = undescribed ? `nothing says what to pass to ${undescribed}'s constructor. ${INJECT_LIST_FIX}` : message;
  return new BeanpostError('INVALID_BEAN', `Bean ${bean} cannot be built: ${fault}`, { cause });
}

/** A failed `preDestroy` is logged, since the rest must still be destroyed. */
export async function destroy(type: Newable, instance: unknown, log: Logger): Promise<void> {
  try {
    await runPreDestroy(type, instance);
  } catch (error) {
    log.error({ error: describeError(error) }, `preDestroy of ${type.name} failed`);
  }
}

function bindingsOf(service: PlanServiceInspection): readonly PlanBindingInspection[] {
  if (service.isMultiple) return service.bindings;
  return service.binding ? [service.binding] : [];
}

function needsOf(binding: PlanBindingInspection): readonly PlanServiceInspection[] {
  if (binding.type === 'ServiceRedirection') return [binding.redirection];
  if (binding.type === 'ResolvedValue') return binding.arguments;
  if (binding.type !== 'Instance') return [];
  return [...binding.constructorArguments, ...binding.properties.values()].filter((need) => need !== undefined);
}

import { Container, type Newable, type PlanBindingInspection, type PlanServiceInspection } from 'inversify';
import type { Logger } from 'pino';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { Session } from '../session/session.js';
import type { BeanDefinition } from './bean-definition.js';
import { assertInjectable, prepareClass, runPreDestroy } from './class-metadata.js';
import { standInFor } from './per-message.js';
import { buildForMessage, isPerMessage } from './service.js';

/** Builds beans and their services, in a child of the user's container where an unbound class is a singleton. */
export class Injector {
  private readonly container: Container;
  private readonly inspected = new Set<number>();
  private readonly standIns = new Map<Newable, object>();
  /** What per-message services depend on. They are made in the middle of a handler, so these must be ready by then. */
  private readonly prerequisites: PlanServiceInspection[] = [];
  /** The singletons that no container of the user's owns, in the order they became ready. */
  private readonly owned: [Newable, unknown][] = [];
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
      prepareClass(type);
      const { id } = this.bindTransient(type);
      const prerequisites = [...this.prerequisites];
      return async () => {
        for (; prerequisites[0]; prerequisites.shift()) await this.resolve(prerequisites[0]);
        return this.container.getAsync<object>(id);
      };
    } catch (cause) {
      if (cause instanceof BeanpostError) throw cause;
      throw new BeanpostError('INVALID_BEAN', `Bean ${name} cannot be built: ${describeError(cause).message}`, {
        cause,
      });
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

  private bindTransient(type: Newable): { id: symbol; needs: PlanServiceInspection[] } {
    assertInjectable(type);
    const id = Symbol(type.name);
    this.container.bind(id).to(type).inTransientScope();
    const needs = bindingsOf(this.container.inspectCurrentPlan(id).root).flatMap(needsOf);
    for (const need of needs) this.inspect(need);
    return { id, needs };
  }

  private inspect(service: PlanServiceInspection): void {
    for (const binding of bindingsOf(service)) {
      if (this.inspected.has(binding.id)) continue;
      this.inspected.add(binding.id);
      if (binding.type === 'Instance') {
        const { implementationType: type, serviceIdentifier: id, scope } = binding;
        if (isPerMessage(type)) {
          this.shadowWithStandIn(service, type);
          continue;
        }
        assertInjectable(type);
        if (scope === 'Singleton' && !this.parent.isBound(id) && id === type) this.own(type);
      }
      for (const dependency of needsOf(binding)) this.inspect(dependency);
    }
  }

  private own(type: Newable): void {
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
    if (this.container.isCurrentBound(id)) this.container.unbind(id);
    this.container.bind(id).toDynamicValue(() => this.standIns.get(type));
    if (this.standIns.has(type)) return;
    this.standIns.set(type, {});
    const { id: realId, needs } = this.bindTransient(type);
    this.prerequisites.push(...needs);
    const standIn = standInFor(type, (invocation) => {
      invocation.services ??= new Map();
      let service = invocation.services.get(type);
      if (!service) {
        service = buildForMessage(() => this.container.get<object>(realId));
        invocation.services.set(type, service);
      }
      return service;
    });
    this.standIns.set(type, standIn);
  }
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

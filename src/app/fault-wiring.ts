import type { Interceptor } from '../container/bean-options.js';
import { currentInvocation, type Invocation } from '../container/invocation.js';
import { type FaultPoints, undergo } from '../core/faults/fault-points.js';
import { withFaults } from '../provider/faulty/faulty-provider.js';
import type { Environment, Provider } from '../provider/provider.js';

/** Returns what gives a provider its fault points. An app tells providers apart by identity, so each is wrapped once. */
export function providerWrapper(
  points: FaultPoints | undefined,
  environment: Environment,
): (provider: Provider) => Provider {
  if (!points) return (provider) => provider;
  const wrapped = new Map<Provider, Provider>();
  return (provider) => {
    const wrapper = wrapped.get(provider) ?? withFaults(provider, points, environment);
    wrapped.set(provider, wrapper).set(wrapper, wrapper);
    return wrapper;
  };
}

/** The point `onMessage`. It is the app's last interceptor, so that the others see its faults as the bean's. */
export function faultInterceptor(points: FaultPoints): Interceptor {
  return (next) => (body, context) => {
    const invocation = currentInvocation() as Invocation;
    const { bean, messaging } = invocation;
    const firing = points.meet('onMessage', [bean.source.name, bean.destination.name]);
    if (!firing) return next(body, context);
    const drop = (): void => messaging.links.of(bean.provider).provider.dropConnection?.();
    return undergo(firing, { code: 'RESOURCE_FAILED', drop }).then(() => {
      if (firing.action === 'pause' && invocation.abortReason) throw invocation.abortReason;
      return next(body, context);
    });
  };
}

import { BodyFormat } from './body/body-format.js';
import { type Destination, DestinationDefinition, definitionOf, destinationName, type Queue } from './destination.js';
import { errorPolicy, expirationPolicy, type ParkingPolicy, type Spec, subscriptionSpec } from './destination-spec.js';
import { invalidOption, optionsOf, parseOptions } from './options.js';

export interface ParkingOptions {
  /** For a topic, the subscription whose messages are meant. Default: those that have no name. */
  readonly subscription?: string | undefined;
}

const parkingOptions = optionsOf({ subscription: destinationName.optional() });

/**
 * The queue in which a destination's messages end when they fail for good. Its bodies are decoded as well as they can be,
 * and are not validated, so that a bean on it also gets those that were parked for being invalid.
 */
export function errorsOf(destination: Destination, options?: ParkingOptions): Queue {
  return parkingQueue('errorsOf()', destination, options, (source, { errorsTo }) => errorPolicy(source, errorsTo));
}

/** As `errorsOf`, for the messages that expire. */
export function expiredOf(destination: Destination, options?: ParkingOptions): Queue {
  return parkingQueue('expiredOf()', destination, options, expirationPolicy);
}

function parkingQueue(
  owner: string,
  destination: unknown,
  given: unknown = {},
  policyOf: (source: Spec, origin: DestinationDefinition) => ParkingPolicy,
): Queue {
  const origin = definitionOf(owner, destination);
  const { subscription } = parseOptions(owner, parkingOptions, given);
  if (origin.kind === 'queue' && subscription !== undefined) {
    throw invalidOption(owner, `option "subscription" is for topics, and "${origin.name}" is a queue; remove it`);
  }
  const policy = policyOf(
    origin.kind === 'queue' ? origin.spec : subscriptionSpec(origin.spec, subscription, true),
    origin,
  );
  if (typeof policy === 'string' || policy.kind !== 'queue') {
    const fate =
      typeof policy === 'string' ? 'deletes them' : `publishes them to topic "${policy.name}"; subscribe to that`;
    throw invalidOption(owner, `${origin.label} has no queue for such messages, since it ${fate}`);
  }
  const parking = new DestinationDefinition('queue', policy.name, { provider: origin.provider });
  const body = new BodyFormat(parking.label, 'body', { ...origin.body.settings, lenient: true });
  return Object.assign(parking, { spec: policy, body }) as unknown as Queue;
}

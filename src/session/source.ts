import { type DestinationDefinition, destinationName } from '../core/destination.js';
import { isTemporaryName, type Spec, subscriptionSpec } from '../core/destination-spec.js';
import { LIMITS } from '../core/limits.js';
import { flag, invalidOption } from '../core/options.js';
import type { Source } from '../provider/provider.js';
import { type Selector, selectorOption } from '../selector/selector.js';

/** What a bean or a session's consumer reads of its destination. */
export interface SourceOptions {
  /** Only the messages that match. On a queue the others stay; a subscription never gets them. Default: all. */
  readonly selector?: string | undefined;
  /** On a topic, names the subscription. All consumers that use the name share it. Default: none. */
  readonly subscription?: string | undefined;
  /** On a topic, `false` receives only what is published while a consumer is open. Default: `true`. */
  readonly durable?: boolean | undefined;
  /** On a topic, leaves out what this app publishes. Default: `false`. */
  readonly noLocal?: boolean | undefined;
  /** While it is open, any other consumer of the queue or subscription is refused. Default: `false`. */
  readonly exclusive?: boolean | undefined;
}

export const sourceShape = {
  selector: selectorOption,
  subscription: destinationName.optional(),
  durable: flag.optional(),
  noLocal: flag.optional(),
  exclusive: flag.optional(),
};

export type CheckedSourceOptions = Omit<SourceOptions, 'selector'> & { readonly selector?: Selector | undefined };

/** The queue or subscription that a consumer of the destination reads. */
export function sourceOf(
  owner: string,
  destination: Readonly<DestinationDefinition>,
  options: CheckedSourceOptions,
): Spec {
  const { subscription, durable, selector } = options;
  if (destination.kind === 'queue') {
    const option = (['subscription', 'durable', 'noLocal'] as const).find((name) => options[name] !== undefined);
    if (!option) return destination.spec;
    throw invalidOption(owner, `option "${option}" is for topics, and "${destination.name}" is a queue; remove it`);
  }
  if (isTemporaryName(destination.name) && subscription !== undefined) {
    throw invalidOption(owner, 'a subscription to a temporary topic has no name; remove "subscription"');
  }
  if (subscription === undefined && durable !== false) {
    throw invalidOption(
      owner,
      `on ${destination.label} it needs { subscription: '<name>' }, which keeps messages while it is down, or { durable: false }, which does not`,
    );
  }
  const source = subscriptionSpec(destination.spec, subscription, durable ?? true);
  if (subscription !== undefined && !destinationName.safeParse(source.name).success) {
    throw invalidOption(owner, `"subscription" and the topic's name together are over ${LIMITS.destinationName} bytes`);
  }
  if (subscription === 'errors' || subscription === 'expired') {
    throw invalidOption(owner, `"${source.name}" is kept for failed messages; give "subscription" another name`);
  }
  return selector ? { ...source, selector: selector.text } : source;
}

/** A subscription has selected its messages already, so only a queue's consumer selects. */
export function readingOf({ kind, name }: Spec, { selector, exclusive }: CheckedSourceOptions): Source {
  return { name, selector: kind === 'queue' ? selector : undefined, exclusive };
}

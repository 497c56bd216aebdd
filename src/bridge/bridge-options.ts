import { types } from 'node:util';
import { z } from 'zod';
import { isPlainObject } from '../core/body/json.js';
import {
  type Body,
  type BodyInput,
  type Destination,
  DestinationDefinition,
  destinationName,
  destinationOption,
} from '../core/destination.js';
import type { Spec } from '../core/destination-spec.js';
import type { Message } from '../core/message.js';
import { flag, isFunction, oneOf, optionsOf, parseOptions, valueThat } from '../core/options.js';
import { type ProviderChoice, providerOption } from '../core/provider-choice.js';
import { type Selector, selectorOption } from '../selector/selector.js';
import { readingOf, sourceOf } from '../session/source.js';

/** A destination on its own provider or the app's, or `{ destination, provider }` for the same one elsewhere. */
export type BridgeEnd<D extends Destination> = D | { readonly destination: D; readonly provider: ProviderChoice };

export type Guarantee = 'at-least-once' | 'at-most-once' | 'exactly-once';

export interface BridgeOptions<From extends Destination = Destination, To extends Destination = Destination> {
  readonly from: BridgeEnd<From>;
  readonly to: BridgeEnd<To>;
  /** `'exactly-once'` needs a target that de-duplicates, as the built-in provider does. Default: `'at-least-once'`. */
  readonly guarantee?: Guarantee | undefined;
  /** Makes the target's body. It cannot be async, and a throw is handled as a bean's is. Default: the bytes pass unread. */
  readonly transform?: ((body: Body<From>, message: Message<Body<From>>) => BodyInput<To>) | undefined;
  /** Only the messages that match cross. From a queue, the others stay there. Default: all. */
  readonly selector?: string | undefined;
  /** From a topic, names the subscription, as for a bean. Default: none. */
  readonly subscription?: string | undefined;
  /** From a topic, `false` forwards only what is published while the bridge runs. Default: `true`. */
  readonly durable?: boolean | undefined;
}

/** What `bridge()` returns, for the `bridges` of `createApp`. */
export class Bridge {
  constructor(readonly options: unknown) {}
}

/** Moves the messages of one destination to another, on the same provider or any other. Checked when an app starts. */
export function bridge<From extends Destination, To extends Destination>(options: BridgeOptions<From, To>): Bridge {
  return new Bridge(options);
}

export interface End {
  readonly destination: DestinationDefinition;
  readonly provider: ProviderChoice | undefined;
}

export interface BridgeDefinition {
  readonly name: string;
  readonly from: End;
  readonly to: End;
  /** The queue or subscription that it consumes. */
  readonly source: Spec;
  /** For a queue. A subscription has its own. */
  readonly selector: Selector | undefined;
  readonly guarantee: Guarantee;
  readonly transform: ((body: unknown, message: Message) => unknown) | undefined;
}

const end = z.preprocess(
  (given) => (given instanceof DestinationDefinition ? { destination: given, provider: given.provider } : given),
  valueThat<{ destination: unknown }>(
    isPlainObject,
    'a destination made by queue() or topic(), or { destination, provider }',
  ).pipe(optionsOf({ destination: destinationOption, provider: providerOption.optional() })),
);

const bridgeOptions = optionsOf({
  from: end,
  to: end,
  guarantee: oneOf('at-least-once', 'at-most-once', 'exactly-once').default('at-least-once'),
  transform: valueThat<BridgeDefinition['transform']>(
    (value) => isFunction(value) && !types.isAsyncFunction(value),
    'a function that is not async; for async work, use a bean',
  ).optional(),
  selector: selectorOption,
  subscription: destinationName.optional(),
  durable: flag.optional(),
});

export function defineBridge({ options }: Bridge, index: number): BridgeDefinition {
  const checked = parseOptions(`Bridge ${index + 1}`, bridgeOptions, options);
  const [from, to] = [checked.from, checked.to].map(({ destination, provider }) => ({
    destination,
    provider: provider ?? destination.provider,
  })) as [End, End];
  const name = `${from.destination.name} to ${to.destination.name}`;
  const source = sourceOf(`Bridge from ${name}`, from.destination, checked);
  const { selector } = readingOf(source, checked);
  return { name, from, to, source, selector, guarantee: checked.guarantee, transform: checked.transform };
}

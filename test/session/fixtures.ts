import {
  type App,
  type BeanOptions,
  type Context,
  type Destination,
  type Message,
  type MessageConsumer,
  MessageDriven,
  type Provider,
  queue,
} from 'beanpost';
import { expect } from 'vitest';

export const input = queue('in');
export const output = queue('out');

/** A bean made of one function. It retries at once, and twice, unless told otherwise. */
export function beanOn(
  destination: Destination,
  handle: (body: unknown, ctx: Context) => unknown,
  options: BeanOptions<never[]> = {},
) {
  return MessageDriven(destination, { redelivery: { attempts: 3, delay: 0 }, ...options })(
    class Handler {
      onMessage = handle;
    },
  );
}

/** The bodies that a destination holds now. */
export async function bodiesIn(app: App, destination: Destination | string) {
  return (await app.admin.browse(destination)).messages.map(({ body }) => body);
}

export function withCode(code: string, text = '') {
  return { code, message: expect.stringContaining(text) };
}

/** Runs `before` ahead of each of the provider's commits, to stall or fail it. */
export function beforeCommits(provider: Provider, before: (bodies: string[]) => unknown) {
  const commit = provider.commit.bind(provider);
  provider.commit = async (sends, settlements) => {
    await before(sends.map(({ envelope }) => Buffer.from(envelope.payload).toString()));
    return commit(sends, settlements);
  };
  return provider;
}

export async function sendAll(app: App, destination: Destination, bodies: readonly unknown[]) {
  for (const body of bodies) await app.send(destination, body);
}

/** The next `count` messages. */
export async function take(consumer: MessageConsumer, count: number) {
  const messages: Message[] = [];
  while (messages.length < count) messages.push((await consumer.receive()) ?? expect.unreachable('no message came'));
  return messages;
}

export async function takeBodies(consumer: MessageConsumer, count: number) {
  return (await take(consumer, count)).map(({ body }) => body);
}

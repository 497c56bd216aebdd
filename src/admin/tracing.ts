import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import { displayName, isTemporaryName } from '../core/destination-spec.js';
import { describeError } from '../core/failure.js';
import { type Message, payloadSize } from '../core/message.js';
import type { Outgoing } from '../provider/provider.js';
import type { Tracer } from '../session/tracer.js';

type Api = typeof OpenTelemetry;

/** `undefined` unless the program has registered a tracer provider, which is when OpenTelemetry's API is loaded. */
export function findTracer(): Tracer | undefined {
  const registered = (globalThis as Record<symbol, { trace?: unknown } | undefined>)[
    Symbol.for('opentelemetry.js.api.1')
  ];
  return registered?.trace ? new SpanTracer(createRequire(import.meta.url)('@opentelemetry/api')) : undefined;
}

/** Spans by the messaging conventions. The context travels in a message's properties, and so wherever the message goes. */
class SpanTracer implements Tracer {
  private readonly tracer: OpenTelemetry.Tracer;

  constructor(private readonly api: Api) {
    this.tracer = api.trace.getTracer('beanpost');
  }

  send<T>(outgoing: Outgoing, isHeld: boolean, send: (outgoing: Outgoing) => Promise<T>): Promise<T> {
    const { context, propagation, trace, SpanKind } = this.api;
    const { to, envelope } = outgoing;
    const attributes = { ...aboutMessage(envelope), 'messaging.message.body.size': payloadSize(envelope.payload) };
    const span = this.start(
      isHeld ? 'create' : 'send',
      to.name,
      { kind: SpanKind.PRODUCER, attributes },
      context.active(),
    );
    const properties = { ...envelope.properties };
    propagation.inject(trace.setSpan(context.active(), span), properties);
    return this.finish(span, () => send({ ...outgoing, envelope: { ...envelope, properties } }));
  }

  /** A lone message's span is a child of its send. A batch's can only link to them. */
  process(destination: string, messages: readonly Message[], run: () => unknown): Promise<unknown> {
    const { context, trace, SpanKind, ROOT_CONTEXT } = this.api;
    const origins = messages.map((message) => this.originOf(message));
    const only = messages.length === 1 ? messages[0] : undefined;
    const parent = only ? (origins[0] as OpenTelemetry.Context) : ROOT_CONTEXT;
    const attributes = only
      ? { ...aboutMessage(only), 'beanpost.delivery_count': only.deliveryCount }
      : { 'messaging.batch.message_count': messages.length };
    const span = this.start(
      'process',
      destination,
      { kind: SpanKind.CONSUMER, attributes, links: this.linksTo(origins) },
      parent,
    );
    return this.finish(span, () => context.with(trace.setSpan(parent, span), run));
  }

  received(destination: string, message: Message): void {
    const options = {
      kind: this.api.SpanKind.CLIENT,
      attributes: aboutMessage(message),
      links: this.linksTo([this.originOf(message)]),
    };
    this.start('receive', destination, options, this.api.context.active()).end();
  }

  private originOf({ properties }: Message): OpenTelemetry.Context {
    const carrier = Object.fromEntries(Object.entries(properties).filter(([, value]) => typeof value === 'string'));
    return this.api.propagation.extract(this.api.ROOT_CONTEXT, carrier);
  }

  private linksTo(origins: readonly OpenTelemetry.Context[]): OpenTelemetry.Link[] {
    return origins.flatMap((origin) => {
      const context = this.api.trace.getSpanContext(origin);
      return context ? [{ context }] : [];
    });
  }

  private start(
    operation: string,
    name: string,
    options: OpenTelemetry.SpanOptions,
    parent: OpenTelemetry.Context,
  ): OpenTelemetry.Span {
    const attributes = {
      'messaging.system': 'beanpost',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': name,
      'messaging.destination.temporary': isTemporaryName(name) || undefined,
      ...options.attributes,
    };
    return this.tracer.startSpan(
      `${operation} ${displayName({ kind: 'queue', name })}`,
      { ...options, attributes },
      parent,
    );
  }

  /** What `work` throws at once is thrown at once, as it is with no tracing. */
  private finish<T>(span: OpenTelemetry.Span, work: () => T | Promise<T>): Promise<T> {
    const succeed = (result: T): T => {
      span.end();
      return result;
    };
    const fail = (thrown: unknown): never => {
      const { name, message, code, stack } = describeError(thrown);
      span.recordException({ name, message, stack });
      span.setAttribute('error.type', code ?? name);
      span.setStatus({ code: this.api.SpanStatusCode.ERROR, message });
      span.end();
      throw thrown;
    };
    try {
      return Promise.resolve(work()).then(succeed, fail);
    } catch (thrown) {
      return fail(thrown);
    }
  }
}

function aboutMessage({ id, correlationId }: Pick<Message, 'id' | 'correlationId'>): OpenTelemetry.Attributes {
  return { 'messaging.message.id': id, 'messaging.message.conversation_id': correlationId };
}

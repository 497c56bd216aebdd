import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import type { Logger } from 'pino';
import type { Interceptor } from '../container/bean-options.js';
import type { HandlerContext } from '../container/context.js';
import { isTemporaryName, type Spec, settingsOf } from '../core/destination-spec.js';
import { describeError } from '../core/failure.js';
import { type Message, payloadSize } from '../core/message.js';
import type { Outgoing } from '../provider/provider.js';
import type { Tracer } from '../session/tracer.js';

type Api = typeof OpenTelemetry;

/** `undefined` unless the program has registered a tracer provider, which is when OpenTelemetry's API is loaded. */
export function findTracer(log: Logger): Tracer | undefined {
  const registered = (globalThis as Record<symbol, { trace?: unknown } | undefined>)[
    Symbol.for('opentelemetry.js.api.1')
  ];
  if (!registered?.trace) return undefined;
  try {
    return new SpanTracer(createRequire(import.meta.url)('@opentelemetry/api'));
  } catch (error) {
    // An agent that is loaded from outside the project has a copy of its own.
    log.warn(
      { error: describeError(error).message },
      'no spans will be made; install @opentelemetry/api, or set "tracing" to false',
    );
    return undefined;
  }
}

/** It must be the outermost interceptor, which is given the container's own context. */
export function tracingInterceptor(tracer: Tracer): Interceptor {
  return (next) => (body, ctx) =>
    tracer.process((ctx as HandlerContext).invocation.bean.source, ctx.messages, () => next(body, ctx), ctx.signal);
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
    const span = this.start(isHeld ? 'create' : 'send', to, { kind: SpanKind.PRODUCER, attributes }, context.active());
    const properties = { ...envelope.properties };
    propagation.inject(trace.setSpan(context.active(), span), properties);
    return this.finish(span, () => send({ ...outgoing, envelope: { ...envelope, properties } }));
  }

  /** A lone message's span is a child of its send. A batch's can only link to them. */
  process(source: Spec, messages: readonly Message[], run: () => unknown, signal?: AbortSignal): Promise<unknown> {
    const { context, trace, SpanKind, ROOT_CONTEXT } = this.api;
    const origins = messages.map((message) => this.originOf(message));
    const only = messages.length === 1 ? messages[0] : undefined;
    const parent = only ? (origins[0] as OpenTelemetry.Context) : ROOT_CONTEXT;
    const attributes = only
      ? { ...aboutMessage(only), 'beanpost.delivery_count': only.deliveryCount }
      : { 'messaging.batch.message_count': messages.length };
    const span = this.start(
      'process',
      source,
      { kind: SpanKind.CONSUMER, attributes, links: this.linksTo(origins) },
      parent,
    );
    signal?.addEventListener('abort', () => this.endWithError(span, signal.reason));
    return this.finish(span, () => context.with(trace.setSpan(parent, span), run));
  }

  received(source: Spec, message: Message): void {
    const options = {
      kind: this.api.SpanKind.CLIENT,
      attributes: aboutMessage(message),
      links: this.linksTo([this.originOf(message)]),
    };
    this.start('receive', source, options, this.api.context.active()).end();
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
    place: Spec,
    options: OpenTelemetry.SpanOptions,
    parent: OpenTelemetry.Context,
  ): OpenTelemetry.Span {
    const { name } = settingsOf(place);
    const isTemporary = isTemporaryName(name);
    const isNamed = place.kind === 'subscription' && !isTemporaryName(place.name);
    const attributes = {
      'messaging.system': 'beanpost',
      'messaging.operation.name': operation,
      'messaging.operation.type': operation,
      'messaging.destination.name': name,
      'messaging.destination.temporary': isTemporary || undefined,
      'messaging.destination.subscription.name': isNamed ? place.name.slice(name.length + 1) : undefined,
      ...options.attributes,
    };
    return this.tracer.startSpan(isTemporary ? operation : `${operation} ${name}`, { ...options, attributes }, parent);
  }

  private endWithError(span: OpenTelemetry.Span, thrown: unknown): void {
    if (!span.isRecording()) return;
    const { name, message, code, stack } = describeError(thrown);
    span.recordException({ name, message, stack });
    span.setAttribute('error.type', code ?? name);
    span.setStatus({ code: this.api.SpanStatusCode.ERROR, message });
    span.end();
  }

  /** What `work` throws at once is thrown at once, as it is with no tracing. */
  private finish<T>(span: OpenTelemetry.Span, work: () => T | Promise<T>): Promise<T> {
    const succeed = (result: T): T => {
      if (span.isRecording()) span.end();
      return result;
    };
    const fail = (thrown: unknown): never => {
      this.endWithError(span, thrown);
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

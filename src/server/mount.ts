import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { isFormType } from './form-type.js';
import type { HttpService } from './http-service.js';
import { asksForBroker, refuseUpgrade } from './upgrades.js';

/** The little that is used of a Fastify instance. */
interface Fastify {
  readonly prefix: string;
  removeAllContentTypeParsers(): void;
  addContentTypeParser(
    type: string,
    parse: (request: unknown, body: unknown, done: (error: null) => void) => void,
  ): void;
  all(
    path: string,
    handle: (request: { raw: IncomingMessage }, reply: { raw: ServerResponse; hijack(): void }) => void,
  ): void;
}

const NOT_RUNNING = 'The app is not running, or createApp() was not given http: {}.';
const UNAVAILABLE = JSON.stringify({ error: { code: 'NOT_RUNNING', message: NOT_RUNNING } });
const MANGLED = JSON.stringify({
  error: {
    code: 'INVALID_BODY',
    message: "The server's own parser has read the body as a form. Give the request its true Content-Type.",
  },
});
const AS_JSON = { 'content-type': 'application/json' };

/** The API, health, metrics and console, for a server of your own to mount under any path. */
export class Http {
  constructor(private readonly service: () => HttpService | undefined) {}

  /** Where it listens, once an app with `http.port` has started. */
  get url(): string | undefined {
    return this.service()?.url;
  }

  /** For Hono: `server.mount('/ops', app.http.fetch)`. */
  readonly fetch = async (request: Request): Promise<Response> => {
    const handlers = await this.service()?.handlers?.catch(() => undefined);
    return handlers?.fetch(request) ?? new Response(UNAVAILABLE, { status: 503, headers: AS_JSON });
  };

  /** For Express, as `server.use('/ops', app.http.listener)`, and for `node:http`. */
  readonly listener = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const handlers = await this.service()?.handlers?.catch(() => undefined);
    const { body } = request as { body?: unknown };
    // A body parser in front of us has used up the stream. It makes {} of no body at all, which would purge everything.
    if (request.readableEnded && body !== undefined && request.headers['content-length'] !== '0') {
      const isRaw = typeof body === 'string' || Buffer.isBuffer(body);
      if (!isRaw && isFormType(request.headers['content-type'])) {
        response.writeHead(400, AS_JSON).end(MANGLED);
        return;
      }
      Object.assign(request, { rawBody: Buffer.from(isRaw ? (body as string) : JSON.stringify(body)) });
    }
    if (handlers) handlers.listener(request, response);
    else response.writeHead(503, AS_JSON).end(UNAVAILABLE);
  };

  /** For the broker's clients: `server.on('upgrade', app.http.upgrade)`. It leaves alone a path that does not end in `/broker`. */
  readonly upgrade = (request: IncomingMessage, transport: Duplex, head: Buffer): void => {
    if (!asksForBroker(request)) return;
    const service = this.service();
    if (service) service.upgrade(request, transport, head);
    else refuseUpgrade(transport, 503, 'NOT_RUNNING', NOT_RUNNING);
  };

  /** For Fastify: `server.register(app.http.fastify, { prefix: '/ops' })`. */
  readonly fastify = async (instance: object): Promise<void> => {
    const server = instance as Fastify;
    server.removeAllContentTypeParsers();
    server.addContentTypeParser('*', (_request, _body, done) => done(null));
    for (const path of ['/', '/*']) {
      server.all(path, ({ raw }, reply) => {
        reply.hijack();
        raw.url = (raw.url ?? '').slice(server.prefix.length).replace(/^\/?/, '/');
        void this.listener(raw, reply.raw);
      });
    }
  };
}

import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer, type ServerOptions } from 'node:https';
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import type { Duplex } from 'node:stream';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import type { Environment, Provider } from '../provider/provider.js';
import { Access } from './access.js';
import { type Contact, type Home, leaveContact, removeContact } from './contact.js';
import type { HttpSettings } from './http-options.js';
import type { Endpoint } from './remote/endpoint.js';
import type { Served } from './served.js';
import { ensureToken, tokenFileIn, tokenInEnvironment } from './token.js';
import { RequestOrUpgrade, refuseUpgrade } from './upgrades.js';

/** The sockets that may be open beside those of the broker's clients. */
const MOST_CALLERS = 1024;

/** Room for a message's properties, which travel percent-encoded in the query. */
const LONGEST_HEAD = 128 * 1024;

export interface Handlers {
  fetch(request: Request): Promise<Response> | Response;
  readonly listener: RequestListener;
}

/** An app's HTTP side, from its start to its stop. The libraries behind it are loaded only when it opens. */
export class HttpService {
  /** Where it listens, if it has a port. */
  url: string | undefined;
  handlers: Promise<Handlers> | undefined;
  /** Present once it serves the broker. */
  endpoint: Endpoint | undefined;
  private access: Access | undefined;
  private server: Server | undefined;
  private tokenFile: string | undefined;
  private opening: Promise<void> | undefined;
  readonly #settings: HttpSettings;

  constructor(
    settings: HttpSettings,
    private readonly home: Home,
    private readonly served: Served,
  ) {
    this.#settings = settings;
  }

  /** Before anything else starts, so that a long start is seen to be alive. */
  open(): Promise<void> {
    this.handlers = this.load();
    this.opening = this.handlers.then(({ listener }) => this.listen(listener));
    return this.opening;
  }

  /** Once the provider is open, and has all of the app's own subscriptions. */
  async serve(provider: Provider, environment: Environment, isWanted: () => boolean): Promise<void> {
    const { broker } = this.#settings;
    if (!broker) return;
    const { Endpoint } = await import('./remote/endpoint.js');
    if (isWanted()) this.endpoint = new Endpoint(provider, broker, this.access as Access, environment);
  }

  upgrade(request: IncomingMessage, transport: Duplex, head: Buffer): void {
    const fault = this.#settings.broker
      ? 'The server is starting.'
      : 'This app does not serve its broker. Give it http: { broker: true }.';
    if (this.endpoint) this.endpoint.upgrade(request, transport, head);
    else refuseUpgrade(transport, 503, 'CONNECTION_FAILED', fault);
  }

  /** Only once the app has started, or a second one that finds the store locked would replace the first one's contact. */
  async announce(): Promise<void> {
    const { url, tokenFile, served, home } = this;
    const { broker, tls } = this.#settings;
    served.log.info({ url, tokenFile }, 'the console is ready');
    if (url === undefined) return;
    const contact: Contact = {
      url,
      pid: process.pid,
      provider: home.provider,
      tokenFile,
      servesBroker: broker !== undefined,
      certificate: tls?.cert && String([tls.cert].flat()[0]),
    };
    await leaveContact(home.directory, contact).catch((error: unknown) => {
      served.log.debug({ error: describeError(error) }, 'the CLI will need --url');
    });
  }

  async close(): Promise<void> {
    await this.opening?.catch(() => {});
    const { server, url } = this;
    if (!server?.listening || url === undefined) return;
    server.close();
    server.closeAllConnections();
    await Promise.all([once(server, 'close'), removeContact(this.home, url)]);
  }

  private async load(): Promise<Handlers> {
    const { createHandlers } = await import('./routes.js');
    this.access = new Access(await this.operatorToken(), this.#settings);
    return createHandlers(this.served, this.access);
  }

  private async operatorToken(): Promise<string> {
    const { token = tokenInEnvironment(), tokenFile = tokenFileIn(this.home.directory) } = this.#settings;
    if (token !== undefined) return token;
    this.tokenFile = resolve(tokenFile);
    return ensureToken(this.tokenFile);
  }

  private async listen(listener: RequestListener): Promise<void> {
    const { port, host, tls, broker } = this.#settings;
    if (port === undefined) return;
    // An import may take long to upload. Headers keep their own limit, and a body is read only for a known user.
    const options = {
      requestTimeout: 60 * 60 * 1000,
      headersTimeout: 30_000,
      // Longer than a proxy's usual minute, so that no call goes out on a socket just as it is closed here.
      keepAliveTimeout: 65_000,
      maxHeaderSize: LONGEST_HEAD,
      IncomingMessage: RequestOrUpgrade,
    };
    const server = tls ? secureServer({ ...tls, ...options }, listener) : (createServer(options, listener) as Server);
    server.on('upgrade', (request, transport, head) => this.upgrade(request, transport, head));
    server.maxConnections = MOST_CALLERS + (broker?.maxConnections ?? 0);
    this.server = server;
    try {
      await once(server.listen(port, host), 'listening');
    } catch (error) {
      throw invalidOption(
        'createApp()',
        `it cannot listen on ${host}:${port} (${describeError(error).code}); choose another "http.port" or "http.host"`,
      );
    }
    server.on('error', (error) =>
      this.served.log.error({ error: describeError(error) }, 'the HTTP server failed to accept'),
    );
    const { address, port: bound } = server.address() as AddressInfo;
    const reachable = address === '0.0.0.0' || address === '::' ? '127.0.0.1' : address;
    this.url = `${tls ? 'https' : 'http'}://${reachable.includes(':') ? `[${reachable}]` : reachable}:${bound}`;
  }
}

function secureServer(options: ServerOptions, listener: RequestListener): Server {
  try {
    return createTlsServer(options, listener);
  } catch (error) {
    const fault = `"http.tls" needs a certificate and its own key, in PEM (${describeError(error).code})`;
    throw invalidOption('createApp()', fault);
  }
}

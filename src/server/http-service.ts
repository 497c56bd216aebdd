import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { describeError } from '../core/failure.js';
import { invalidOption } from '../core/options.js';
import { Access } from './access.js';
import { type Home, leaveContact, removeContact } from './contact.js';
import type { HttpSettings } from './http-options.js';
import type { Served } from './served.js';
import { ensureToken, tokenFileIn, tokenInEnvironment } from './token.js';

export interface Handlers {
  fetch(request: Request): Promise<Response> | Response;
  readonly listener: RequestListener;
}

/** An app's HTTP side, from its start to its stop. The libraries behind it are loaded only when it opens. */
export class HttpService {
  /** Where it listens, if it has a port. */
  url: string | undefined;
  handlers: Promise<Handlers> | undefined;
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

  /** Only once the app has started, or a second one that finds the store locked would replace the first one's contact. */
  async announce(): Promise<void> {
    const { url, tokenFile, served } = this;
    served.log.info({ url, tokenFile }, 'the console is ready');
    if (url === undefined) return;
    await leaveContact(this.home.directory, { url, pid: process.pid, provider: this.home.provider, tokenFile }).catch(
      (error: unknown) => {
        served.log.debug({ error: describeError(error) }, 'the CLI will need --url');
      },
    );
  }

  async close(): Promise<void> {
    await this.opening?.catch(() => {});
    const { server, url } = this;
    if (!server?.listening || url === undefined) return;
    server.close();
    server.closeAllConnections();
    await Promise.all([once(server, 'close'), removeContact(this.home.directory, url)]);
  }

  private async load(): Promise<Handlers> {
    const { createHandlers } = await import('./routes.js');
    return createHandlers(this.served, new Access(await this.operatorToken(), this.#settings.users));
  }

  private async operatorToken(): Promise<string> {
    const { token = tokenInEnvironment(), tokenFile = tokenFileIn(this.home.directory) } = this.#settings;
    if (token !== undefined) return token;
    this.tokenFile = resolve(tokenFile);
    return ensureToken(this.tokenFile);
  }

  private async listen(listener: RequestListener): Promise<void> {
    const { port, host } = this.#settings;
    if (port === undefined) return;
    // An import may take long to upload. Headers keep their own limit, and a body is read only for a known user.
    const server = createServer({ requestTimeout: 60 * 60 * 1000, headersTimeout: 30_000 }, listener);
    server.maxConnections = 1024;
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
    this.url = `http://${reachable.includes(':') ? `[${reachable}]` : reachable}:${bound}`;
  }
}

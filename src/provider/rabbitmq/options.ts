import { unescape as decodePercent } from 'node:querystring';
import type { ConnectionOptions } from 'node:tls';
import { z } from 'zod';
import { type Duration, positiveDuration } from '../../core/duration.js';
import { invalidOption, optionsOf, parseOptions, wholeNumber } from '../../core/options.js';
import { splitUrls, tlsOption, urlsOption } from '../server-list.js';

export interface RabbitMqOptions {
  /** `amqp://user:password@host:port/vhost` or `amqps://…`. Several nodes of one cluster go in a list, or between commas. */
  readonly urls: string | readonly string[];
  /** Default: the URL's, else `'guest'`, unless there is a client certificate to log in with. */
  readonly username?: string | undefined;
  /** Needs no encoding. Default: the URL's, else `'guest'`. */
  readonly password?: string | undefined;
  /** For `amqps://`: `ca`, `cert`, `key` and the rest of Node's TLS options. Default: the system's authorities. */
  readonly tls?: ConnectionOptions | undefined;
  /** A dead peer is noticed after two of these. Default: `'10s'`. */
  readonly heartbeat?: Duration | undefined;
  /** For each server. Default: `'10s'`. */
  readonly connectTimeout?: Duration | undefined;
  /** The broker's own `consumer_timeout`, which a client cannot ask for. Default: `'30m'`, as the broker's. */
  readonly consumerTimeout?: Duration | undefined;
  /** Confirm channels. Each destination keeps to one, which keeps its order. Default: 4. */
  readonly channels?: number | undefined;
}

export interface Address {
  readonly protocol: 'amqp' | 'amqps';
  readonly hostname: string;
  readonly port: number;
  /** Still percent-encoded. */
  readonly vhost: string;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** Without the credentials. */
  readonly name: string;
}

const text = z.string({ error: 'must be text' });

const rabbitMqOptions = optionsOf({
  urls: urlsOption,
  username: text.optional(),
  password: text.optional(),
  tls: tlsOption.optional(),
  heartbeat: positiveDuration.default(10_000),
  connectTimeout: positiveDuration.default(10_000),
  consumerTimeout: positiveDuration.default(30 * 60_000),
  channels: wholeNumber(1, 256).default(4),
});

export type Settings = Omit<z.output<typeof rabbitMqOptions>, 'urls' | 'username' | 'password'> & {
  readonly addresses: readonly Address[];
};

export function parseSettings(given: RabbitMqOptions): Settings {
  const { urls, username, password, ...settings } = parseOptions('RabbitMQ', rabbitMqOptions, given);
  const addresses = splitUrls(urls)
    .map(parseAddress)
    .map((address) => ({ ...address, username: username ?? address.username, password: password ?? address.password }));
  if (settings.tls && addresses.some(({ protocol }) => protocol === 'amqp')) {
    throw invalidOption('RabbitMQ', 'option "tls" is set, so every URL must start with amqps://');
  }
  return { ...settings, addresses };
}

/**
 * The credentials are split off at the last `@` before a URL parser sees the rest. A parser would take part of a password
 * with an unencoded `#` or `/` for the host, and that part would end up in errors and DNS queries.
 */
function parseAddress(url: string, index: number): Address {
  const [, scheme = '', credentials, rest = ''] = /^\s*(amqps?):\/\/(?:(.*)@)?(.*?)[\s,]*$/is.exec(url) ?? [];
  const protocol = scheme.toLowerCase() as Address['protocol'];
  const parsed = URL.canParse(`${protocol}://${rest}`) ? new URL(`${protocol}://${rest}`) : undefined;
  if (!parsed?.hostname || parsed.hash) {
    throw invalidOption('RabbitMQ', `URL ${index + 1} must have the form amqp://user:password@host:port/vhost`);
  }
  if (parsed.search) {
    throw invalidOption(
      'RabbitMQ',
      `URL ${index + 1} has a query; pass such settings to rabbitmq({ urls, heartbeat })`,
    );
  }
  const [username, password] = /^([^:]*)(?::(.*))?$/s.exec(credentials ?? '')?.slice(1) ?? [];
  const port = Number(parsed.port || (protocol === 'amqp' ? 5672 : 5671));
  const vhost = parsed.pathname.slice(1);
  return {
    protocol,
    hostname: parsed.hostname.replace(/^\[|\]$/g, ''),
    port,
    vhost,
    username: username ? decodePercent(username) : undefined,
    password: password === undefined ? undefined : decodePercent(password),
    name: `${protocol}://${parsed.hostname.toLowerCase()}:${port}${vhost && `/${vhost}`}`,
  };
}

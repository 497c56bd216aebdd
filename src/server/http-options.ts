import type { TlsOptions } from 'node:tls';
import { z } from 'zod';
import { type Duration, positiveDuration } from '../core/duration.js';
import { LIMITS } from '../core/limits.js';
import { flag, headerText, optionsOf, suggest, tokenOption, valueThat, wholeNumber } from '../core/options.js';
import { isLoopback } from '../core/token.js';
import { tlsOption } from '../provider/server-list.js';
import { BUILT_IN_ROLES, type Role } from './rights.js';

export interface HttpOptions {
  /** 0 takes any free port. Default: none, for mounting `app.http` in a server of your own. */
  readonly port?: number | undefined;
  /** Any but loopback needs `tls` or `insecure`. Default: `'127.0.0.1'`. */
  readonly host?: string | undefined;
  /** `cert`, `key` and the rest of Node's TLS options. Default: none. */
  readonly tls?: TlsOptions | undefined;
  /** Listen beyond loopback without TLS, as behind a proxy that adds it. Tokens then travel in the clear. Default: `false`. */
  readonly insecure?: boolean | undefined;
  /** The token of the user `operator`, who may do everything. Default: `BEANPOST_TOKEN`, else the one in `tokenFile`. */
  readonly token?: string | undefined;
  /** Made if it is missing. Default: `token`, in a file store's directory or else in `.beanpost`. */
  readonly tokenFile?: string | undefined;
  /** Further users, by name, each with one role or several. Default: none. */
  readonly users?:
    | Readonly<Record<string, { readonly token: string; readonly role: string | readonly string[] }>>
    | undefined;
  /** By name, beside `viewer`, who may browse everything, and `operator`. Default: none. */
  readonly roles?: Readonly<Record<string, Role>> | undefined;
  /** Serve the app's built-in broker to other processes, over WebSocket. Default: `false`. */
  readonly broker?: boolean | BrokerOptions | undefined;
}

export interface BrokerOptions {
  /** A dead peer is noticed after two of these. Clients use the same. Default: `'10s'`. */
  readonly heartbeat?: Duration | undefined;
  /** Default: 1,000. */
  readonly maxConnections?: number | undefined;
  /** The messages that one connection may hold unsettled. It gets no more until it settles some. Default: 100,000. */
  readonly maxUnacknowledged?: number | undefined;
  /** The largest body that a client may send, in bytes. A frame may have 16 MiB more. Default: 64 MiB. */
  readonly maxBodySize?: number | undefined;
}

const brokerOptions = optionsOf({
  heartbeat: positiveDuration.default(10_000),
  maxConnections: wholeNumber(1).default(1_000),
  maxUnacknowledged: wholeNumber(1).default(100_000),
  maxBodySize: wholeNumber(1, LIMITS.bodySize).default(64 * 1024 * 1024),
});

const patterns = z.array(headerText, { error: "must be a list of names, such as ['orders', 'billing.*']" }).optional();
const role = optionsOf({ send: patterns, receive: patterns, browse: patterns, manage: patterns });
const roleNames = valueThat<string | string[]>(
  (value) => [value].flat().every((name) => typeof name === 'string'),
  'the name of a role, or a list of them',
);

export const httpOptions = optionsOf({
  port: wholeNumber(0, 65_535).optional(),
  host: headerText.default('127.0.0.1'),
  tls: (tlsOption as z.ZodType<TlsOptions>).optional(),
  insecure: flag.default(false),
  token: tokenOption.optional(),
  tokenFile: valueThat<string>((value) => typeof value === 'string' && value !== '', 'a path').optional(),
  users: z
    .record(headerText, optionsOf({ token: tokenOption, role: roleNames }), {
      error: 'must be an object of users, by name',
    })
    .default({}),
  roles: z.record(headerText, role, { error: 'must be an object of roles, by name' }).default({}),
  broker: z.preprocess((given) => (given === true ? {} : given || undefined), brokerOptions.optional()).optional(),
}).superRefine(({ port, host, tls, insecure, users, roles }, context) => {
  const refuse = (message: string, ...path: string[]): void => context.addIssue({ code: 'custom', message, path });
  const known = [...Object.keys(BUILT_IN_ROLES), ...Object.keys(roles)];
  if (port !== undefined && !isLoopback(host) && !tls && !insecure)
    refuse(
      'is beyond loopback, where tokens would travel in the clear; set "tls", or "insecure" to allow that',
      'host',
    );
  for (const name of Object.keys(roles))
    if (Object.hasOwn(BUILT_IN_ROLES, name)) refuse('is built in; give yours another name', 'roles', name);
  for (const [name, user] of Object.entries(users))
    for (const each of [user.role].flat())
      if (!known.includes(each)) refuse(`names no role (${suggest(each, known)})`, 'users', name, 'role');
});

export type HttpSettings = z.output<typeof httpOptions>;
export type BrokerSettings = z.output<typeof brokerOptions>;

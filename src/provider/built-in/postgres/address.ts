import { invalidOption, oneOf, optionsOf, parseOptions } from '../../../core/options.js';
import { schemaName } from '../../../core/sql.js';

export interface StoreAddress {
  /** For `pg`. It can hold a password. */
  readonly connectionString: string;
  readonly schema: string;
  readonly standby: boolean;
  /** For logs and errors. */
  readonly name: string;
}

const OWNER = 'The PostgreSQL store';
const ownParameters = optionsOf({
  schema: schemaName.default('beanpost_broker'),
  standby: oneOf('true', 'false').default('false'),
});

/** Takes `schema` and `standby` out of the URL's query, and leaves the rest to `pg`. */
export function parseAddress(given: string): StoreAddress {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  // With an unencoded "#", "/" or "?" in the password, a part of it would be taken for the host, and end up in errors.
  if (
    !url?.href.startsWith(`${url.protocol}//`) ||
    given.includes('#') ||
    `${url.pathname}${url.search}`.includes('@')
  ) {
    throw invalidOption(
      OWNER,
      'its URL must have the form postgres://user:password@host:port/database, with the password and any other "@" percent-encoded',
    );
  }
  const { searchParams } = url;
  const own = { schema: searchParams.get('schema') ?? undefined, standby: searchParams.get('standby')?.toLowerCase() };
  const { schema, standby } = parseOptions(OWNER, ownParameters, own);
  // The store limits its own waits.
  for (const name of [...Object.keys(own), 'query_timeout']) searchParams.delete(name);
  // For a "%" that starts no escape, `pg` would encode the whole URL again, and so change the escapes that it has.
  url.password = url.password.replace(/%(?![\da-f]{2})/gi, '%25');
  return {
    connectionString: url.href,
    schema,
    standby: standby === 'true',
    name: `postgres://${url.host}${url.pathname}?schema=${schema}`,
  };
}

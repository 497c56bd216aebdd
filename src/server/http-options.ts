import { z } from 'zod';
import { headerText, oneOf, optionsOf, valueThat, wholeNumber } from '../core/options.js';
import { isToken, TOKEN_RULE } from './token.js';

/** A viewer can look at everything, bodies included. An operator can also change it. */
export type Role = 'viewer' | 'operator';

export interface HttpOptions {
  /** 0 takes any free port. Default: none, for mounting `app.http` in a server of your own. */
  readonly port?: number | undefined;
  /** Default: `'127.0.0.1'`. */
  readonly host?: string | undefined;
  /** The token of the user `operator`. Default: `BEANPOST_TOKEN`, else the one in `tokenFile`. */
  readonly token?: string | undefined;
  /** Made if it is missing. Default: `token`, in a file store's directory or else in `.beanpost`. */
  readonly tokenFile?: string | undefined;
  /** Further users, by the names that the log gives for their changes. Default: none. */
  readonly users?: Readonly<Record<string, { readonly token: string; readonly role: Role }>> | undefined;
}

const token = valueThat<string>(isToken, TOKEN_RULE);

export const httpOptions = optionsOf({
  port: wholeNumber(0, 65_535).optional(),
  host: headerText.default('127.0.0.1'),
  token: token.optional(),
  tokenFile: valueThat<string>((value) => typeof value === 'string' && value !== '', 'a path').optional(),
  users: z
    .record(headerText, optionsOf({ token, role: oneOf('viewer', 'operator') }), {
      error: 'must be an object of users, by name',
    })
    .default({}),
});

export type HttpSettings = z.output<typeof httpOptions>;

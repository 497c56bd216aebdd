import { hash } from 'node:crypto';
import { invalidOption } from '../core/options.js';
import type { HttpSettings, Role } from './http-options.js';

export interface User {
  readonly name: string;
  readonly role: Role;
}

/** Tells who a token belongs to. Only digests are compared, so the time that takes says nothing of a token. */
export class Access {
  private readonly byDigest = new Map<string, User>();

  constructor(operatorToken: string, users: HttpSettings['users']) {
    for (const [name, { token, role }] of [
      ['operator', { token: operatorToken, role: 'operator' }] as const,
      ...Object.entries(users),
    ]) {
      const other = this.byDigest.get(digestOf(token));
      if (other)
        throw invalidOption('createApp()', `the users "${other.name}" and "${name}" have one token; give each its own`);
      this.byDigest.set(digestOf(token), { name, role });
    }
  }

  /** `authorization` is the request's header. */
  userOf(authorization: string | undefined): User | undefined {
    const token = /^bearer +(\S+) *$/i.exec(authorization ?? '')?.[1];
    return token === undefined ? undefined : this.byDigest.get(digestOf(token));
  }
}

function digestOf(token: string): string {
  return hash('sha256', token, 'base64');
}

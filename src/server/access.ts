import { hash } from 'node:crypto';
import { invalidOption } from '../core/options.js';
import type { HttpSettings } from './http-options.js';
import { BUILT_IN_ROLES, Rights, type Role } from './rights.js';

export interface User {
  readonly name: string;
  /** The names of its roles, with commas between them. */
  readonly role: string;
  readonly rights: Rights;
}

/** Tells who a token belongs to. Only digests are compared, so the time that takes says nothing of a token. */
export class Access {
  private readonly byDigest = new Map<string, User>();

  constructor(operatorToken: string, { users, roles }: Pick<HttpSettings, 'users' | 'roles'>) {
    const known: Record<string, Role> = { ...roles, ...BUILT_IN_ROLES };
    for (const [name, { token, role }] of [
      ['operator', { token: operatorToken, role: 'operator' }] as const,
      ...Object.entries(users),
    ]) {
      const other = this.byDigest.get(digestOf(token));
      if (other)
        throw invalidOption('createApp()', `the users "${other.name}" and "${name}" have one token; give each its own`);
      const names = [role].flat();
      const rights = new Rights(
        name,
        names.map((each) => known[each] as Role),
      );
      this.byDigest.set(digestOf(token), { name, role: names.join(', '), rights });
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

import { BeanpostError } from '../core/errors.js';

export const RIGHTS = ['send', 'receive', 'browse', 'manage'] as const;
export type Right = (typeof RIGHTS)[number];

/**
 * For each right, the names that it is granted on, in which `*` stands for any text. None implies another.
 * Default of each: none.
 */
export interface Role {
  readonly send?: readonly string[] | undefined;
  /** Also to set the destination's options, and to park in its `.errors` and `.expired` queues. */
  readonly receive?: readonly string[] | undefined;
  readonly browse?: readonly string[] | undefined;
  /** To purge, move, replay, pause and delete, and to set the destination's options. */
  readonly manage?: readonly string[] | undefined;
}

const EVERYTHING = ['*'];

export const BUILT_IN_ROLES: Readonly<Record<string, Role>> = {
  viewer: { browse: EVERYTHING },
  operator: { send: EVERYTHING, receive: EVERYTHING, browse: EVERYTHING, manage: EVERYTHING },
};

/** What one user may do. */
export class Rights {
  /** The patterns of all its roles together. */
  readonly granted: Role;
  /** Each pattern as the pieces of text between its stars. */
  private readonly patterns: Record<Right, string[][]>;

  constructor(
    readonly user: string,
    roles: readonly Role[],
  ) {
    const grantsOf = (right: Right): string[] => roles.flatMap((role) => role[right] ?? []);
    const patternsOf = (right: Right): string[][] => grantsOf(right).map((pattern) => pattern.split('*'));
    this.granted = Object.fromEntries(RIGHTS.map((right) => [right, grantsOf(right)]));
    this.patterns = Object.fromEntries(RIGHTS.map((right) => [right, patternsOf(right)])) as Record<Right, string[][]>;
  }

  has(right: Right, name: string): boolean {
    return this.patterns[right].some((pieces) => fits(name, pieces));
  }

  hasAny(name: string, among: readonly Right[] = RIGHTS): boolean {
    return among.some((right) => this.has(right, name));
  }

  hasSomewhere(...among: Right[]): boolean {
    return among.some((right) => this.patterns[right].length > 0);
  }

  hasEverywhere(right: Right): boolean {
    return this.patterns[right].some((pieces) => pieces.join('') === '');
  }

  /** `purpose` follows "to", as in "to purge it". */
  require(right: Right, name: string, purpose?: string): void {
    if (!this.has(right, name)) throw this.refusal(right, name, purpose);
  }

  /** For what is not about one destination. */
  requireEverywhere(right: Right, purpose: string): void {
    if (!this.hasEverywhere(right)) throw this.refusal(right, '*', purpose);
  }

  refusal(right: Right | 'any', name: string, purpose?: string): BeanpostError {
    const needed = right === 'any' ? 'a right' : `the right "${right}"`;
    const message = `User "${this.user}" needs ${needed} on "${name}"${purpose ? ` to ${purpose}` : ''}. Grant it in the server's "http.roles".`;
    return new BeanpostError('ACCESS_REFUSED', message);
  }
}

function fits(name: string, pieces: readonly string[]): boolean {
  const first = pieces[0] as string;
  if (pieces.length === 1) return name === first;
  const last = pieces[pieces.length - 1] as string;
  let at = first.length;
  for (let index = 1; index < pieces.length - 1; index++) {
    const piece = pieces[index] as string;
    const found = name.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return at <= name.length - last.length && name.startsWith(first) && name.endsWith(last);
}

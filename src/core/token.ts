export const TOKEN_RULE = '16 to 1,024 letters, digits or ASCII marks, with no spaces';

export function isToken(value: unknown): value is string {
  return typeof value === 'string' && /^[!-~]{16,1024}$/.test(value);
}

/** A token that was made for this machine is shown to no other, and only here may one travel without TLS unasked. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){1,3}|::1|\[::1\])$/i.test(host);
}

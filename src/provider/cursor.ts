import { BeanpostError } from '../core/errors.js';

/** A cursor is a provider's own numbers, with dots between them. */
export function readCursor(cursor: string | undefined): number[] {
  if (cursor === undefined) return [];
  if (/^\d{1,15}(\.\d{1,15})?$/.test(cursor)) return cursor.split('.').map(Number);
  throw new BeanpostError('INVALID_OPTION', 'Option "cursor" must be the cursor of an earlier page.');
}

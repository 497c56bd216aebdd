import type { ConnectionOptions } from 'node:tls';
import type { z } from 'zod';
import { isPlainObject } from '../core/body/json.js';
import { valueThat } from '../core/options.js';

/* The options of every provider that connects to one of a list of servers. */

export const urlsOption: z.ZodType<string | string[]> = valueThat(
  (value) => [value].flat().length > 0 && [value].flat().every((url) => typeof url === 'string'),
  'a URL or a list of URLs',
);

export const tlsOption: z.ZodType<ConnectionOptions> = valueThat(isPlainObject, 'an object of TLS options');

/** It splits only ahead of a scheme, since a password may hold a comma. */
export function splitUrls(urls: string | readonly string[]): string[] {
  return [urls]
    .flat()
    .flatMap((list) => list.split(/[\s,]+(?=(?:amqp|ws)s?:\/\/)/i))
    .filter((url, _, all) => url.trim() !== '' || all.length === 1);
}

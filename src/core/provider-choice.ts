import type { z } from 'zod';
import { hasMethods, valueThat } from './options.js';

/** A provider's URL, a list of URLs of one cluster, or a `Provider`. Within an app, equal URLs are one provider. */
export type ProviderChoice = string | readonly string[] | { identify(): Promise<string> };

export const providerOption: z.ZodType<ProviderChoice> = valueThat(
  (value) =>
    typeof value === 'string' ||
    (Array.isArray(value) && value.length > 0 && value.every((url) => typeof url === 'string')) ||
    hasMethods(value, 'open', 'health', 'declare', 'consume', 'commit', 'close'),
  `a URL such as 'file:.beanpost' or 'amqp://localhost', a list of URLs, or a Provider`,
);

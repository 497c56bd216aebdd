import { hash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';

let page: { readonly html: string; readonly policy: string } | undefined;

/** One page with everything in it, so that it works under any path, and its policy can allow nothing else. */
export async function consolePage(): Promise<Response> {
  page ??= await assemble();
  const headers = {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': page.policy,
    'referrer-policy': 'no-referrer',
  };
  return new Response(page.html, { headers });
}

async function assemble(): Promise<NonNullable<typeof page>> {
  const read = (name: string): Promise<string> =>
    readFile(createRequire(import.meta.url).resolve(`#console/${name}`), 'utf8');
  const [script, style] = await Promise.all([read('main.js'), read('main.css')]);
  const allow = (text: string): string => `'sha256-${hash('sha256', text, 'base64')}'`;
  return {
    policy: `default-src 'none'; script-src ${allow(script)}; style-src ${allow(style)}; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'`,
    html: `<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>beanpost</title><link rel="icon" href="data:,"><style>${style}</style></head><body><script type="module">${script}</script></body></html>`,
  };
}

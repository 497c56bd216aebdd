import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Context, Hono } from 'hono';
import type { Admin } from '../admin/admin.js';
import type { Flow } from '../admin/admin-options.js';
import type { LongWork } from '../admin/take-out.js';
import { BYTES_TYPE } from '../core/body/codec.js';
import { isPlainObject, type JsonObject } from '../core/body/json.js';
import { BeanpostError } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import { invalidOption, optionsOf, parseOptions, wholeNumber } from '../core/options.js';
import { STORE_FILE } from '../provider/store-file.js';
import { countResponse, downloadResponse, type Env, LINES_TYPE } from './answers.js';
import type { OverviewAnswer, Served } from './served.js';
import { show } from './shown-message.js';

type Call = Context<Env>;

/** One operator's request. `options` are those of its JSON body, which `app.admin` checks. */
interface Change {
  readonly c: Call;
  readonly admin: Admin;
  readonly name: string;
  readonly options: JsonObject;
  /** Runs long work, and logs how far it came. */
  counted(work: (control: LongWork) => Promise<number>): Promise<Response>;
}

const LARGEST_REQUEST = 64 * 1024 * 1024;
const pageOptions = optionsOf({
  limit: wholeNumber(1, 1000).default(100),
  maxBytes: wholeNumber(0, 1024 * 1024).default(1024),
});

/** `app.admin` over HTTP. docs/http.md lists the routes. */
export function createApi(served: Served): Hono<Env> {
  const api = new Hono<Env>();
  const adminFor = async (c: Call): Promise<Admin> => {
    const name = c.req.query('provider');
    if (name === undefined) return served.admin;
    // Anything but the name of one that is in use would be taken for a URL, and opened.
    const known = (await served.admin.providers()).map((each) => each.name);
    if (known.includes(name)) return served.admin.on(name);
    throw invalidOption('The request', `"provider" must be one of: ${known.join(', ')}`);
  };
  const look = (path: string, answer: (admin: Admin, name: string, c: Call) => unknown): void => {
    api.get(path, async (c) => {
      const result = await answer(await adminFor(c), c.req.param('name') ?? '', c);
      return result instanceof Response ? result : Response.json(result);
    });
  };
  const change = (method: string, path: string, action: string, make: (change: Change) => Promise<unknown>): void => {
    api.on(method, path, async (c) => {
      const user = c.get('user');
      if (user.role !== 'operator')
        throw new BeanpostError('ACCESS_REFUSED', `"${user.name}" is a viewer, and only an operator may ${action}.`);
      const name = c.req.param('name') ?? '';
      const options = action === 'import' ? {} : await optionsIn(c);
      const { text: _, base64: __, properties: ___, ...shown } = options;
      const log = served.log.child({
        user: user.name,
        action,
        target: name || undefined,
        provider: c.req.query('provider'),
      });
      const logFailure = (error: unknown): never => {
        // An error about a body may quote it.
        log.warn({ code: describeError(error).code }, "an operator's change failed");
        throw error;
      };
      const counted: Change['counted'] = (work) =>
        countResponse(c, async (control) => {
          const count = await work(control).catch(logFailure);
          log.info({ count }, "an operator's change is done");
          return count;
        });
      log.info({ options: JSON.stringify(shown).slice(0, 2000) }, 'an operator makes a change');
      const result = await make({ c, admin: await adminFor(c), name, options, counted });
      return result instanceof Response ? result : Response.json(result ?? {});
    });
  };

  look('/overview', async (admin, _, c): Promise<OverviewAnswer> => {
    const [providers, destinations] = await Promise.all([admin.providers(), admin.destinations()]);
    return {
      user: c.get('user'),
      health: served.health(),
      providers,
      destinations,
      beans: await admin.beans(),
      bridges: await admin.bridges(),
    };
  });
  look('/providers', (admin) => admin.providers());
  look('/destinations', (admin) => admin.destinations());
  look('/beans', (admin) => admin.beans());
  look('/bridges', (admin) => admin.bridges());
  look('/asyncapi', () => served.asyncapi());
  look('/destinations/:name', async (admin, name) => ({
    name,
    ...(await admin.stats(name)),
    schema: await admin.schema(name),
  }));
  look('/destinations/:name/failures', (admin, name) => admin.failures(name));
  look('/destinations/:name/export', (admin, name, c) => downloadResponse(admin.export(name, queryOf(c)), LINES_TYPE));
  look('/destinations/:name/messages', async (admin, name, c) => {
    const { limit: givenLimit, maxBytes: givenBytes, ...selection } = queryOf(c);
    const { limit, maxBytes } = parseOptions('The request', pageOptions, {
      limit: numberIn(givenLimit),
      maxBytes: numberIn(givenBytes),
    });
    const { messages, cursor } = await admin.browse(name, {
      ...selection,
      limit: Math.min(limit, Math.floor(LARGEST_REQUEST / (maxBytes + 1))),
    });
    return { messages: messages.map((message) => show(message, maxBytes)), cursor };
  });

  change('POST', '/destinations/:name/messages', 'send', async ({ admin, name, options }) => {
    const { bytes, ...rest } = withBytes(options);
    if (bytes === undefined) throw invalidOption('The request', 'it needs the body as "text" or as "base64"');
    return { id: await admin.send(name, bytes, rest) };
  });
  change('POST', '/destinations/:name/replay', 'replay', ({ admin, name, options, counted }) =>
    counted((control) => admin.replay(name, { ...withBytes(options), ...control })),
  );
  change('POST', '/destinations/:name/move', 'move', ({ admin, name, options: { to, ...selection }, counted }) => {
    if (typeof to !== 'string') throw invalidOption('The request', 'it needs the name of a destination as "to"');
    return counted((control) => admin.move(name, to, { ...selection, ...control }));
  });
  change('POST', '/destinations/:name/purge', 'purge', ({ admin, name, options, counted }) =>
    counted((control) => admin.purge(name, { ...options, ...control })),
  );
  change('POST', '/destinations/:name/import', 'import', ({ c, admin, name, counted }) =>
    counted((control) =>
      admin.import(name, c.req.raw.body ?? [], { fromLine: numberIn(c.req.query('fromLine')), ...control }),
    ),
  );
  change('POST', '/destinations/:name/pause', 'pause', ({ admin, name, options }) =>
    admin.pause(name, flowIn(options)),
  );
  change('POST', '/destinations/:name/resume', 'resume', ({ admin, name, options }) =>
    admin.resume(name, flowIn(options)),
  );
  change('DELETE', '/destinations/:name', 'delete', ({ admin, name, options }) => admin.delete(name, options));
  change('POST', '/beans/:name/concurrency', 'set concurrency', ({ admin, name, options }) =>
    admin.setConcurrency(name, options.concurrency as number),
  );
  change('POST', '/beans/:name/resume', 'resume a bean', ({ admin, name }) => admin.resumeBean(name));
  change('POST', '/backup', 'back up', ({ admin }) => downloadResponse(backupOf(admin), BYTES_TYPE));
  return api;
}

function queryOf(c: Call): Record<string, string | string[]> {
  const { provider: _, ...query } = c.req.queries();
  return Object.fromEntries(
    Object.entries(query).map(([name, values]) => [name, values.length === 1 ? (values[0] as string) : values]),
  );
}

function numberIn(text: string | string[] | undefined): number | undefined {
  return text === undefined ? undefined : Number(text);
}

/** An option in the query would be ignored, and a purge would then take every message. So would one with no body at all. */
async function optionsIn(c: Call): Promise<JsonObject> {
  const [misplaced] = Object.keys(queryOf(c));
  if (misplaced !== undefined)
    throw invalidOption('The request', `"${misplaced}" belongs in its JSON body, not in the query`);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of c.req.raw.body ?? []) {
    size += chunk.length;
    if (size > LARGEST_REQUEST)
      throw new BeanpostError('MESSAGE_TOO_LARGE', 'A request may have 64 MiB. Use an import for more.');
    chunks.push(chunk);
  }
  try {
    const options: unknown = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks)));
    if (isPlainObject(options)) return options;
  } catch {
    // Answered below.
  }
  throw invalidOption('The request', 'its body must be a JSON object in UTF-8, such as {}');
}

function withBytes({ text, base64, ...rest }: JsonObject): { readonly bytes?: string | Uint8Array } {
  if ('body' in rest || 'bytes' in rest || (text !== undefined && base64 !== undefined))
    throw invalidOption('The request', 'a message\'s body goes in one of "text" and "base64"');
  return {
    ...rest,
    bytes: typeof base64 === 'string' ? Buffer.from(base64, 'base64') : ((text ?? base64) as string | undefined),
  };
}

function flowIn({ flow, ...rest }: JsonObject): Flow | undefined {
  const [other] = Object.keys(rest);
  if (other !== undefined) throw invalidOption('The request', `it has no option "${other}", only "flow"`);
  return flow as Flow | undefined;
}

/** By way of a temporary copy, so that no request names a path on the server. */
async function* backupOf(admin: Admin): AsyncGenerator<Uint8Array, void> {
  const folder = await mkdtemp(join(tmpdir(), 'beanpost-backup-'));
  try {
    await admin.backup(folder);
    yield* createReadStream(join(folder, STORE_FILE), { highWaterMark: 1024 * 1024 });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

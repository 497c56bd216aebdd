import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Hono } from 'hono';
import type { Admin } from '../admin/admin.js';
import type { LongWork } from '../admin/take-out.js';
import { BYTES_TYPE } from '../core/body/codec.js';
import type { JsonObject } from '../core/body/json.js';
import { BeanpostError } from '../core/errors.js';
import { optionsOf, parseOptions, wholeNumber } from '../core/options.js';
import { STORE_FILE } from '../provider/store-file.js';
import { type Call, countResponse, downloadResponse, type Env, LINES_TYPE } from './answers.js';
import { logged } from './change-log.js';
import { badRequest, flowIn, LARGEST_REQUEST, numbersIn, optionsIn, queryOf, withBytes } from './requests.js';
import type { OverviewAnswer, Served } from './served.js';
import { show } from './shown-message.js';

/** One operator's request. `app.admin` checks the options. */
interface Change {
  readonly c: Call;
  readonly admin: Admin;
  readonly name: string;
  readonly options: JsonObject;
  /** Logs the work, and answers with its result. */
  once(work: () => Promise<unknown>): Promise<Response>;
  /** The same for long work, which has progress and ends when its client leaves. */
  counted(work: (control: LongWork) => Promise<number>): Promise<Response>;
}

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
    throw badRequest(`"provider" must be one of: ${known.join(', ')}`);
  };
  const look = (path: string, answer: (admin: Admin, name: string, c: Call) => unknown): void => {
    api.get(path, async (c) => responseOf(await answer(await adminFor(c), c.req.param('name') ?? '', c)));
  };
  const change = (method: string, path: string, action: string, make: (change: Change) => Promise<Response>): void => {
    api.on(method, path, async (c) => {
      const user = c.get('user');
      const name = c.req.param('name');
      const admin = await adminFor(c);
      const log = served.log.child({ user: user.name, action, target: name, provider: c.req.query('provider') });
      if (user.role !== 'operator') {
        log.warn("a viewer's change was refused");
        throw new BeanpostError('ACCESS_REFUSED', `"${user.name}" is a viewer, and only an operator may ${action}.`);
      }
      // An import's body is its lines.
      const options = action === 'import' ? numbersIn(queryOf(c)) : await optionsIn(c);
      return make({
        c,
        admin,
        name: name ?? '',
        options,
        once: (work) => logged(log, options, work).then((result) => responseOf(result ?? {})),
        counted: (work) => countResponse(c, (control) => logged(log, options, work, control)),
      });
    });
  };

  look('/overview', async (admin, _, c): Promise<OverviewAnswer> => {
    const [providers, destinations] = await Promise.all([admin.providers(), admin.destinations()]);
    return {
      user: { name: c.get('user').name, role: c.get('user').role },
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
    const given = numbersIn({ limit: givenLimit, maxBytes: givenBytes });
    const { limit, maxBytes } = parseOptions('The request', pageOptions, given);
    const { messages, cursor } = await admin.browse(name, {
      ...selection,
      limit: Math.min(limit, Math.floor(LARGEST_REQUEST / (maxBytes + 1))),
    });
    return { messages: messages.map((message) => show(message, maxBytes)), cursor };
  });

  change('POST', '/destinations/:name/messages', 'send', ({ admin, name, options, once }) => {
    const { bytes, ...rest } = withBytes(options);
    if (bytes === undefined) throw badRequest('it needs the body as "text" or as "base64"');
    return once(async () => ({ id: await admin.send(name, bytes, rest) }));
  });
  change('POST', '/destinations/:name/replay', 'replay', ({ admin, name, options, counted }) =>
    counted((control) => admin.replay(name, { ...withBytes(options), ...control })),
  );
  change('POST', '/destinations/:name/move', 'move', ({ admin, name, options: { to, ...selection }, counted }) => {
    if (typeof to !== 'string') throw badRequest('it needs the name of a destination as "to"');
    return counted((control) => admin.move(name, to, { ...selection, ...control }));
  });
  change('POST', '/destinations/:name/purge', 'purge', ({ admin, name, options, counted }) =>
    counted((control) => admin.purge(name, { ...options, ...control })),
  );
  change('POST', '/destinations/:name/import', 'import', ({ c, admin, name, options, counted }) =>
    counted((control) => admin.import(name, c.req.raw.body ?? [], { ...options, ...control })),
  );
  change('POST', '/destinations/:name/pause', 'pause', ({ admin, name, options, once }) =>
    once(() => admin.pause(name, flowIn(options))),
  );
  change('POST', '/destinations/:name/resume', 'resume', ({ admin, name, options, once }) =>
    once(() => admin.resume(name, flowIn(options))),
  );
  change('DELETE', '/destinations/:name', 'delete', ({ admin, name, options, once }) =>
    once(() => admin.delete(name, options)),
  );
  change('POST', '/beans/:name/concurrency', 'set concurrency', ({ admin, name, options, once }) =>
    once(() => admin.setConcurrency(name, options.concurrency as number)),
  );
  change('POST', '/beans/:name/resume', 'resume a bean', ({ admin, name, once }) => once(() => admin.resumeBean(name)));
  change('POST', '/backup', 'back up', ({ admin, once }) => once(() => downloadResponse(backupOf(admin), BYTES_TYPE)));
  return api;
}

function responseOf(result: unknown): Response {
  return result instanceof Response ? result : Response.json(result);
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

import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Hono } from 'hono';
import type { Admin } from '../admin/admin.js';
import type { LongWork } from '../admin/take-out.js';
import { BYTES_TYPE } from '../core/body/codec.js';
import type { JsonObject } from '../core/body/json.js';
import { optionsOf, parseOptions, wholeNumber } from '../core/options.js';
import { STORE_FILE } from '../provider/store-file.js';
import { type Call, countResponse, downloadResponse, type Env, LINES_TYPE } from './answers.js';
import { Caller } from './caller.js';
import { logged } from './change-log.js';
import { badRequest, flowIn, LARGEST_REQUEST, numbersIn, optionsIn, queryOf, withBytes } from './requests.js';
import type { Right } from './rights.js';
import type { Served } from './served.js';
import { show } from './shown-message.js';
import { beansFor, destinationsFor, overviewFor, statsFor } from './views.js';

/** One request for a change. `app.admin` checks the options. */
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

/** Throws unless the caller may use a route. It runs before the body is read. */
type Need = (caller: Caller, name: string) => unknown;

const pageOptions = optionsOf({
  limit: wholeNumber(1, 1000).default(100),
  maxBytes: wholeNumber(0, 1024 * 1024).default(1024),
});

/** For a list, which holds only what the caller may see. */
const nothing: Need = () => {};
const managesBean: Need = (caller, name) => caller.requireBean(name);

function onIt(right: Right | 'any'): Need {
  return (caller, name) => caller.require(right, name);
}

function onAll(purpose: string, ...rights: Right[]): Need {
  return ({ user }) => {
    for (const right of rights) user.rights.requireEverywhere(right, purpose);
  };
}

/** `app.admin` over HTTP. docs/http.md lists the routes. */
export function createApi(served: Served): Hono<Env> {
  const api = new Hono<Env>();
  const admit = async (c: Call, need: Need): Promise<[caller: Caller, name: string]> => {
    const caller = await Caller.of(c, served);
    const name = c.req.param('name') ?? '';
    await need(caller, name);
    return [caller, name];
  };
  const look = (path: string, need: Need, answer: (caller: Caller, name: string, c: Call) => unknown): void => {
    api.get(path, async (c) => responseOf(await answer(...(await admit(c, need)), c)));
  };
  const change = (route: string, action: string, need: Need, make: (change: Change) => Promise<Response>): void => {
    const [method, path] = route.split(' ') as [string, string];
    api.on(method, path, async (c) => {
      const [{ user, admin }, name] = await admit(c, need);
      const target = name || undefined;
      const log = served.log.child({ user: user.name, action, target, provider: c.req.query('provider') });
      // An import's body is its lines.
      const options = action === 'import' ? numbersIn(queryOf(c)) : await optionsIn(c);
      return make({
        c,
        admin,
        name,
        options,
        once: (work) => logged(log, options, work).then((result) => responseOf(result ?? {})),
        counted: (work) => countResponse(c, (control) => logged(log, options, work, control)),
      });
    });
  };

  look('/overview', nothing, (caller) => overviewFor(caller, served));
  look('/destinations', nothing, destinationsFor);
  look('/beans', nothing, beansFor);
  look('/providers', onAll('see the providers', 'browse'), ({ admin }) => admin.providers());
  look('/bridges', onAll('see the bridges', 'browse'), ({ admin }) => admin.bridges());
  look('/connections', onAll('see the connections', 'browse'), ({ admin }) => admin.connections());
  look('/asyncapi', onAll('read the AsyncAPI document', 'browse'), () => served.asyncapi());
  look('/destinations/:name', onIt('any'), async (caller, name) => ({
    name,
    ...statsFor(caller, await caller.admin.stats(name)),
    schema: caller.user.rights.has('browse', name) ? await caller.admin.schema(name) : undefined,
  }));
  look('/destinations/:name/failures', onIt('browse'), ({ admin }, name) => admin.failures(name));
  look('/destinations/:name/export', onIt('browse'), ({ admin }, name, c) =>
    downloadResponse(admin.export(name, queryOf(c)), LINES_TYPE),
  );
  look('/destinations/:name/messages', onIt('browse'), async ({ admin }, name, c) => {
    const { limit: givenLimit, maxBytes: givenBytes, ...selection } = queryOf(c);
    const given = numbersIn({ limit: givenLimit, maxBytes: givenBytes });
    const { limit, maxBytes } = parseOptions('The request', pageOptions, given);
    const { messages, cursor } = await admin.browse(name, {
      ...selection,
      limit: Math.min(limit, Math.floor(LARGEST_REQUEST / (maxBytes + 1))),
    });
    return { messages: messages.map((message) => show(message, maxBytes)), cursor };
  });

  change('POST /destinations/:name/replay', 'replay', onIt('manage'), ({ admin, name, options, counted }) =>
    counted((control) => admin.replay(name, { ...withBytes(options), ...control })),
  );
  change('POST /destinations/:name/move', 'move', onIt('manage'), ({ admin, name, options, counted }) => {
    const { to, ...selection } = options;
    if (typeof to !== 'string') throw badRequest('it needs the name of a destination as "to"');
    return counted((control) => admin.move(name, to, { ...selection, ...control }));
  });
  change('POST /destinations/:name/purge', 'purge', onIt('manage'), ({ admin, name, options, counted }) =>
    counted((control) => admin.purge(name, { ...options, ...control })),
  );
  change('POST /destinations/:name/import', 'import', onIt('send'), ({ c, admin, name, options, counted }) =>
    counted((control) => admin.import(name, c.req.raw.body ?? [], { ...options, ...control })),
  );
  change('POST /destinations/:name/pause', 'pause', onIt('manage'), ({ admin, name, options, once }) =>
    once(() => admin.pause(name, flowIn(options))),
  );
  change('POST /destinations/:name/resume', 'resume', onIt('manage'), ({ admin, name, options, once }) =>
    once(() => admin.resume(name, flowIn(options))),
  );
  change(
    'DELETE /destinations/:name',
    'delete',
    (caller, name) => caller.requireDelete(name),
    ({ admin, name, options, once }) => once(() => admin.delete(name, options)),
  );
  change('POST /beans/:name/concurrency', 'set concurrency', managesBean, ({ admin, name, options, once }) =>
    once(() => admin.setConcurrency(name, options.concurrency as number)),
  );
  change('POST /beans/:name/resume', 'resume a bean', managesBean, ({ admin, name, once }) =>
    once(() => admin.resumeBean(name)),
  );
  change(
    'POST /connections/:name/close',
    'close a connection',
    onAll('close a connection', 'manage'),
    ({ admin, name, once }) => once(() => admin.closeConnection(name)),
  );
  change('POST /backup', 'back up', onAll('make a backup', 'manage', 'browse'), ({ admin, once }) =>
    once(() => downloadResponse(backupOf(admin), BYTES_TYPE)),
  );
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

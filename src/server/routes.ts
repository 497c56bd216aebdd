import { getRequestListener } from '@hono/node-server';
import { Hono, type MiddlewareHandler } from 'hono';
import { BeanpostError, BusinessError, hasCode } from '../core/errors.js';
import { describeError } from '../core/failure.js';
import type { Access } from './access.js';
import { type Env, errorResponse } from './answers.js';
import { createApi } from './api.js';
import { consolePage } from './console-page.js';
import type { Handlers } from './http-service.js';
import { createMessagingApi } from './messaging/messaging-api.js';
import type { Served } from './served.js';

/**
 * A token travels only in a header, never in a cookie, and no answer allows another origin, so other sites' pages can
 * neither read nor drive any of this.
 */
export function createHandlers(served: Served, access: Access): Handlers {
  const app = new Hono<Env>();
  const signIn: MiddlewareHandler<Env> = async (c, next) => {
    const user = access.userOf(c.req.header('authorization'));
    if (!user) {
      const message = 'A valid token is needed, in the header "Authorization: Bearer <token>".';
      return c.json({ error: { code: 'ACCESS_REFUSED', message } }, 401, { 'www-authenticate': 'Bearer' });
    }
    c.set('user', user);
    return next();
  };
  app.use(async (c, next) => {
    await next();
    c.header('cache-control', 'no-store');
    c.header('x-content-type-options', 'nosniff');
  });
  app.get('/health/live', (c) => c.json({ status: 'alive' }));
  app.get('/health/ready', (c) => {
    const { status, problems } = served.health();
    // The problems can name hosts and errors.
    const mayKnow = access.userOf(c.req.header('authorization'))?.rights.hasEverywhere('browse');
    return c.json({ status, problems: mayKnow ? problems : undefined }, status === 'down' ? 503 : 200);
  });
  // It holds no data, and asks for the token that a browser cannot send with a navigation.
  app.get('/', consolePage);
  app.use(signIn);
  app.get('/metrics', async (c) => {
    c.get('user').rights.requireEverywhere('browse', 'read the metrics');
    return c.text(await served.admin.metrics(), 200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' });
  });
  app.route('/api', createApi(served));
  app.route('/api', createMessagingApi(served));
  app.notFound((c) =>
    c.json({ error: { code: 'UNSUPPORTED', message: `There is no ${c.req.method} ${c.req.path}.` } }, 404),
  );
  app.onError((error, c) => {
    const { method, path } = c.req;
    if (hasCode(error, 'ACCESS_REFUSED'))
      served.log.warn({ user: c.get('user').name, method, path }, 'a call was refused');
    // A caller that has left has nobody to tell, and is no fault of ours.
    if (!(error instanceof BeanpostError || error instanceof BusinessError || c.req.raw.signal.aborted))
      served.log.error({ error: describeError(error) }, 'an HTTP request failed');
    return errorResponse(error);
  });
  return {
    fetch: (request) => app.fetch(request),
    listener: getRequestListener(app.fetch, { overrideGlobalObjects: false }),
  };
}

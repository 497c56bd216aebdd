import { type AppOptions, type Body, BusinessError, MessageDriven, queue } from 'beanpost';
import { z } from 'zod';
import { createApi } from '../../src/server/api.js';
import { createMessagingApi } from '../../src/server/messaging/messaging-api.js';
import type { Served } from '../../src/server/served.js';
import { startApp } from '../support/apps.js';
import { tempFolder } from '../support/folders.js';
import { recordLogs } from '../support/logs.js';

export const OPERATOR = 'operator-token-0123456789';
export const VIEWER = 'viewer-token-0123456789';
export const ADA = 'ada-token-0123456789';
export const LINES = 'application/x-ndjson';

/** From the routers themselves, so that no new route is forgotten. */
export const routes = [createApi, createMessagingApi].flatMap((create) => create({} as Served).routes);

export const orders = queue('orders', { schema: z.object({ total: z.number() }) });
export const notes = queue('notes');
export const spare = queue('spare');

/** A bean that parks a negative total, and the totals that it has accepted. */
export function orderBean() {
  const placed: number[] = [];
  class PlaceOrder {
    onMessage({ total }: Body<typeof orders>) {
      if (total < 0) throw new BusinessError('the total is negative');
      placed.push(total);
    }
  }
  MessageDriven(orders)(PlaceOrder);
  return { PlaceOrder, placed };
}

export function client(url: string | undefined, token: string | null = OPERATOR) {
  const call = (method: string, path: string, body?: object | string, init: RequestInit = {}) =>
    fetch(`${url}/${path}`, {
      ...init,
      method,
      headers: {
        'content-type': typeof body === 'string' ? LINES : 'application/json',
        ...(token && { authorization: `Bearer ${token}` }),
        ...(init.headers as object),
      },
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
  const read = async (response: Response) => ({ status: response.status, ...JSON.parse(await response.text()) });
  return {
    call,
    /** The answer's fields, and its status. */
    get: (path: string) => call('GET', path).then(read),
    post: (path: string, body: object | string = {}, type?: string) =>
      call('POST', path, body, { headers: type ? { 'content-type': type } : {} }).then(read),
    /** A messaging call, whose body goes as it is and with no content type. */
    raw: async (path: string, body: string | Uint8Array = '', init: RequestInit = {}) => {
      const headers = { authorization: `Bearer ${token}`, ...(init.headers as object) };
      const response = await fetch(`${url}/api/${path}`, { method: 'POST', body: Buffer.from(body), ...init, headers });
      const text = await response.text();
      return { status: response.status, ...(text.startsWith('{') ? JSON.parse(text) : {}), raw: text };
    },
    text: async (path: string) => (await call('GET', path)).text(),
  };
}

/** An app on a file store of its own, with a port, two more users and its log. */
export async function serve(options: AppOptions = {}) {
  const folder = tempFolder();
  const { PlaceOrder, placed } = orderBean();
  const { logger, lines } = recordLogs();
  const users = { vic: { token: VIEWER, role: 'viewer' }, ada: { token: ADA, role: 'operator' } } as const;
  const app = await startApp({
    provider: `file:${folder}`,
    beans: [PlaceOrder],
    destinations: [notes, spare],
    http: { port: 0, token: OPERATOR, users },
    logger,
    ...options,
  });
  return { app, folder, placed, lines, api: client(app.http.url) };
}

export function numbered(count: number) {
  return Array.from({ length: count }, (_, n) => `{"id":"m${n}","body":${n}}\n`).join('');
}

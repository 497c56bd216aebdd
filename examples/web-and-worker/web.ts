import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { BeanpostError, BusinessError, createApp } from 'beanpost';
import { quotes, signups } from './destinations.js';

// This process holds the store, and serves it to the workers. With `beanpost serve`, it would be a client as they are.
const app = createApp({ destinations: [signups, quotes], http: { port: 0, broker: true }, logger: false });
await app.start();

const site = createServer(async (request, response) => {
  const answer = (status: number, body: object) => response.writeHead(status).end(JSON.stringify(body));
  try {
    // A send checks its body against the schema.
    const body = (await json(request)) as never;
    if (request.url === '/signups') answer(202, { id: await app.send(signups, body) });
    else if (request.url === '/quotes') answer(200, await app.request(quotes, body));
    else answer(404, { error: 'there is no such page' });
  } catch (error) {
    const isInvalid = error instanceof SyntaxError || (error instanceof BeanpostError && error.code === 'INVALID_BODY');
    answer(isInvalid ? 400 : error instanceof BusinessError ? 422 : 503, { error: (error as Error).message });
  }
});

site.listen(0, '127.0.0.1', () => {
  const { port } = site.address() as AddressInfo;
  process.send?.({ site: `http://127.0.0.1:${port}`, broker: app.http.url?.replace('http', 'ws') });
});

process.once('disconnect', () => site.close(() => void app.stop()));

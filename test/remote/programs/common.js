import { createApp } from 'beanpost';

export const settings = JSON.parse(process.argv[2]);

/** Stops when the test lets go of it, and then has nothing but the app's own leftovers to keep it alive. */
export async function start(options) {
  const app = createApp({ provider: settings.provider, logger: false, ...options });
  process.on('disconnect', () => void app.stop({ timeout: 0 }));
  await app.start();
  process.send({ port: app.http.url && Number(new URL(app.http.url).port) });
  return app;
}

// Commits a thousand sends, and dies when the broker has half of them.
import { createApp, queue } from 'beanpost';
import { postgres } from 'beanpost/postgres';
import pg from 'pg';
import { die, providerWith, settings } from './common.js';

const done = queue('done');
const provider = providerWith((commit, sends) => commit(sends.slice(0, 500), []).then(die));
const app = createApp({ provider, destinations: [done], logger: false });
await app.start();
await app.transaction({ resources: [postgres(new pg.Pool({ connectionString: settings.url }))] }, ({ send }) => {
  for (let n = 0; n < 1000; n++) send(done, n);
});

import { queue } from 'beanpost';
import { bean, die, finish, settings, start } from './common.js';

const parts = queue('parts', { unitOfWork: true });
const wholes = queue('wholes');
const app = await start(bean('Gatherer', parts, { concurrency: 4 }, (list, ctx) => void ctx.send(wholes, list.join())));

// Each run sends every part again, and relies on the ids.
let confirmed = 0;
await Promise.all(
  [3, 1, 2].map(async (sequence) => {
    for (let unit = 0; unit < 100; unit++) {
      const id = `${unit}.${sequence}`;
      await app.send(parts, id, { id, unitOfWork: { name: `u${unit}`, sequence, last: sequence === 3 } });
      if (++confirmed === settings.killAt) die();
    }
  }),
);
await finish(app, parts);

import { queue } from 'beanpost';
import { start } from './common.js';

try {
  await (await start()).send(queue('work'), 'from the child');
  process.send('opened');
} catch (error) {
  process.send(error.code);
}

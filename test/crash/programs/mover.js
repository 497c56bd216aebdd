import { queue } from 'beanpost';
import { Broker } from '../../../dist/provider/built-in/broker.js';
import { die, start } from './common.js';

// Dies in the middle of a move, while its second page is being written.
const app = await start();
await app.admin.create(queue('out'));
const { commit } = Broker.prototype;
let pages = 0;
Broker.prototype.commit = function (...given) {
  if (++pages === 2) setImmediate(die);
  return commit.apply(this, given);
};
await app.admin.move('in', 'out');
